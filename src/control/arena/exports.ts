import { setImmediate as yieldToRequests } from "node:timers/promises";
import Papa from "papaparse";
import { type Conversation, type Message, promptText } from "../../common/prompt/conversation.js";
import { formatterLayout } from "../../common/prompt/formatter-layout.js";
import { PYGMALION } from "../../common/prompt/formatter.js";
import { timestamp } from "../../common/time.js";
import type { Winner } from "../db/arena-schema.js";
import type { Database } from "../db/schema.js";
import { repliesOf, sceneOf } from "./battles/record.js";

const VOTES_IN_PAGE = 2000;
const PAIRS_IN_PAGE = 100;

/** FastChat's words. */
const WINNERS: Record<Winner, string> = { a: "model_a", b: "model_b", tie: "tie", both_bad: "tie (bothbad)" };
const VOTE_COLUMNS = [
  "model_a",
  "model_b",
  "winner",
  "name_a",
  "name_b",
  "voter",
  "time",
  "counted",
  "ignored_because",
  "chars_a",
  "chars_b",
  "battle_id",
];

/** A spreadsheet would run a cell that begins like this. The library's own pattern misses one of several lines. */
const FORMULA = /^\s*[=+@-]|^[\t\r]/;
const csv = (rows: unknown[][]): string => `${Papa.unparse(rows, { escapeFormulae: FORMULA, newline: "\n" })}\n`;

/** Reads a page at a time by key, so that the one connection is free in between. */
async function* pages<Row extends { id: Key }, Key>(
  start: Key,
  after: (id: Key) => Promise<Row[]>,
): AsyncGenerator<Row[]> {
  for (let rows = await after(start); rows.length > 0; rows = await after((rows.at(-1) as Row).id)) {
    yield rows;
    await yieldToRequests();
  }
}

/** `names` are the models' display names. */
export async function* votesCsv(db: Database, names: ReadonlyMap<string, string>): AsyncGenerator<string> {
  yield csv([VOTE_COLUMNS]);
  const votes = db.selectFrom("votes").selectAll().orderBy("id").limit(VOTES_IN_PAGE);
  for await (const rows of pages(0, (id) => votes.where("id", ">", id).execute())) {
    yield csv(
      rows.map((vote) => [
        ...[vote.model_a, vote.model_b, WINNERS[vote.winner], names.get(vote.model_a), names.get(vote.model_b)],
        ...[vote.voter, timestamp(vote.created_at), vote.ignored === null, vote.ignored],
        ...[vote.chars_a, vote.chars_b, vote.battle_id],
      ]),
    );
  }
}

export type PairFormat = "text" | "messages";

function pairLine(format: PairFormat, conversation: Conversation, chosen: string, rejected: string): string {
  if (chosen.trim() === rejected.trim()) return "";
  if (format === "text") {
    const prompt = promptText(formatterLayout(PYGMALION, conversation, () => 0).render(conversation));
    return `${JSON.stringify({ prompt, chosen, rejected })}\n`;
  }
  const system = [conversation.memory, conversation.example].filter(Boolean).join("\n");
  const reply = (content: string): Message[] => [{ role: "assistant", content }];
  const prompt = [...(system ? [{ role: "system", content: system }] : []), ...conversation.messages];
  return `${JSON.stringify({ prompt, chosen: reply(chosen), rejected: reply(rejected) })}\n`;
}

/** Battles that had a winner, then stored replies that were retried, each beside the reply that the user kept. */
export async function* preferencePairs(db: Database, format: PairFormat): AsyncGenerator<string> {
  const won = db
    .selectFrom("votes")
    .innerJoin("battles", "battles.id", "votes.battle_id")
    .select(["votes.id", "winner", "scene", "replies"])
    .where("winner", "in", ["a", "b"])
    .where("ignored", "is", null)
    .orderBy("votes.id")
    .limit(PAIRS_IN_PAGE);
  for await (const rows of pages(0, (id) => won.where("votes.id", ">", id).execute())) {
    for (const row of rows) {
      const { a, b } = repliesOf(row);
      const [chosen, rejected] = row.winner === "a" ? [a, b] : [b, a];
      yield pairLine(format, sceneOf(row).conversation, chosen.text, rejected.text);
    }
  }

  const retried = db
    .selectFrom("completions as rejected")
    .select((eb) => [
      "id",
      "context",
      "reply",
      eb
        .selectFrom("completions as kept")
        .select("kept.reply")
        .whereRef("kept.conversation_id", "=", "rejected.conversation_id")
        .whereRef("kept.position", "=", "rejected.position")
        .whereRef("kept.context", "=", "rejected.context")
        .whereRef("kept.created_at", ">=", "rejected.created_at")
        .where("kept.retried", "=", 0)
        .where("kept.reply", "is not", null)
        .orderBy("kept.created_at")
        .limit(1)
        .as("chosen"),
    ])
    .where("retried", "=", 1)
    .orderBy("id")
    .limit(PAIRS_IN_PAGE);
  for await (const rows of pages("", (id) => retried.where("id", ">", id).execute())) {
    for (const { context, reply, chosen } of rows) {
      if (context !== null && reply !== null && chosen !== null) {
        yield pairLine(format, JSON.parse(context) as Conversation, chosen, reply);
      }
    }
  }
}
