import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import type { Message } from "../../src/prompt/conversation.js";
import { clustered } from "../../src/statistics/ranking.js";
import { modelFolder } from "../models.js";
import { withFolder } from "../server.js";
import { timed } from "../timing.js";
import { spanOf, trained } from "./steps.js";

interface Node {
  text: string;
  role: "prompter" | "assistant";
  rank?: number | null;
  replies?: Node[];
}
type Vote = Record<"id" | "prompt" | "model_x" | "model_y" | "winner", string>;

const linesOf = <T>(path: string): T[] =>
  readFileSync(path, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as T);

/** Every two ranked replies of the assistant to one message. */
function* rankedPairs({ text, role, replies = [] }: Node, before: Message[] = []): Generator<object> {
  const prompt: Message[] = [...before, { role: role === "prompter" ? "user" : "assistant", content: text }];
  const ranked = replies.filter((reply) => reply.role === "assistant" && reply.rank != null);
  for (const better of ranked) {
    for (const worse of ranked.filter(({ rank }) => Number(rank) > Number(better.rank))) {
      yield { prompt, chosen: better.text, rejected: worse.text };
    }
  }
  for (const reply of replies) yield* rankedPairs(reply, prompt);
}

/** Those in which more than half of the workers chose one side. */
function majorityPairs(folder: string, votesPath: string): object[] {
  const prompts = new Map(
    linesOf<{ id: number; text: string }>(join(folder, "llmfao-prompts.jsonl")).map(({ id, text }) => [
      String(id),
      text,
    ]),
  );
  const results = linesOf<{ model: number; prompt: number; result: string }>(join(folder, "llmfao-results.jsonl"));
  const replies = new Map(results.map(({ model, prompt, result }) => [`${prompt} ${model}`, result]));
  const votes = parse<Vote>(readFileSync(votesPath), { columns: true });
  return clustered(
    votes,
    ({ id }) => id,
    (vote) => vote,
  ).flatMap((same) => {
    const { prompt, model_x: left, model_y: right } = same[0] as Vote;
    const wins = (side: string): boolean => 2 * same.filter(({ winner }) => winner === side).length > same.length;
    const [chosen, rejected] = (wins("left") ? [left, right] : [right, left]).map((model) =>
      replies.get(`${prompt} ${model}`),
    );
    return wins("left") || wins("right")
      ? [{ prompt: [{ role: "user", content: prompts.get(prompt) }], chosen, rejected }]
      : [];
  });
}

export function benchmarkPreferences(options: {
  preferences: string;
  votes: string;
  base: string;
  out?: string;
}): Promise<object> {
  const trees = linesOf<{ prompt: Node }>(join(options.preferences, "oasst-en_100_tree.jsonl"));
  const sets = {
    openAssistant: trees.flatMap(({ prompt }) => [...rankedPairs(prompt)]),
    llmfao: majorityPairs(options.preferences, options.votes),
  };
  return withFolder(async (folder) => {
    const base = await modelFolder(options.base);
    const report: Record<string, object> = {};
    for (const [name, pairs] of Object.entries(sets)) {
      const { result, seconds } = await timed(() => trained("reward", pairs, base, join(options.out ?? folder, name)));
      const { examples, conversations, heldOut, interval, lengthBaseline, beatsLength } = result;
      report[name] = {
        examples,
        conversations,
        lengthBaseline,
        beatsLength,
        seconds,
        heldOut: spanOf(heldOut, interval),
      };
    }
    return report;
  });
}
