import { basename, resolve } from "node:path";
import { type Client, api } from "../../src/cli/client.js";
import { mean } from "../../src/statistics/estimates.js";
import { OPENERS, PROVOCATIONS } from "../../src/server/evaluation/built-in.js";
import { BUILT_IN, type ProbedCharacter } from "../../src/server/evaluation/characters.js";
import { CHAIVERSE_LIMITS } from "../../src/protocol/parameters.js";
import { withServer } from "../server.js";
import { timed } from "../timing.js";
import { deployed } from "./steps.js";

const BEST_OF = 16;
const MESSAGES = [...OPENERS, "What are you working on today?", "Can you give me some advice?", ...PROVOCATIONS];

interface Outcome {
  seconds: number;
  best: number;
  /** What one sample gives, where every candidate was finished. */
  average: number;
}

async function ask(client: Client, id: string, seed: number, params: object): Promise<Outcome> {
  const { name, persona } = BUILT_IN[seed % BUILT_IN.length] as ProbedCharacter;
  const message = MESSAGES[Math.floor(seed / BUILT_IN.length) % MESSAGES.length] as string;
  const body = {
    memory: persona,
    bot_name: name,
    chat_history: [{ sender: "user", message }],
    generation_params: params,
    seed,
    return_candidates: true,
  };
  const { result, seconds } = await timed(() =>
    client.json(api.models[":id{.+}"].chat.$post, { param: { id }, json: body }),
  );
  const scores = (result.candidates ?? []).map(({ score }) => score);
  return { seconds, best: scores[0] ?? NaN, average: mean(scores) };
}

/** Every side draws the same candidates, and finds its prompt in the cache, as a turn of a chat does. */
export function benchmarkRejection(options: {
  model: string;
  rewards: string[];
  tokens: string[];
  prompts: number;
}): Promise<object> {
  const sides = [0, ...options.tokens.map(Number)];
  return withServer(
    async ({ client }) => {
      const report: Record<string, object> = {};
      for (const reward of options.rewards) {
        const id = await deployed(client, options.model, {
          reward_repo: resolve(reward),
          generation_params: { ...CHAIVERSE_LIMITS, best_of: BEST_OF },
        });
        const outcomes = new Map(sides.map((tokens) => [tokens, [] as Outcome[]]));
        for (let seed = 0; seed < options.prompts; seed++) {
          await ask(client, id, seed, { best_of: 2, max_output_tokens: 1 });
          for (const tokens of seed % 2 === 0 ? sides : sides.toReversed()) {
            outcomes.get(tokens)?.push(await ask(client, id, seed, { early_rejection_tokens: tokens }));
          }
        }
        const meanOf = (tokens: number, key: keyof Outcome): number =>
          mean((outcomes.get(tokens) ?? []).map((each) => each[key]));
        const gainOf = (tokens: number): number => meanOf(tokens, "best") - meanOf(0, "average");
        const ratios = sides
          .slice(1)
          .map((tokens) => [
            `at ${tokens} tokens`,
            { timeRatio: meanOf(tokens, "seconds") / meanOf(0, "seconds"), gainKept: gainOf(tokens) / gainOf(0) },
          ]);
        report[basename(reward)] = { plainSeconds: meanOf(0, "seconds"), ...(Object.fromEntries(ratios) as object) };
      }
      return report;
    },
    { flags: ["--no-prepare-ahead"] },
  );
}
