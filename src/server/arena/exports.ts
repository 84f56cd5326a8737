import Papa from "papaparse";
import { timestamp } from "../../input/time.js";
import { type Message, promptText, systemText } from "../../prompt/conversation.js";
import { formatterLayout, PYGMALION } from "../../prompt/formatter.js";
import { ADMIN, type Caller } from "../accounts/caller.js";
import type { Winner } from "../db/arena-schema.js";
import { pages } from "../db/pages.js";
import type { Database } from "../db/schema.js";
import { CharacterCards } from "./characters/characters.js";
import { ownersFor } from "./characters/uploads.js";
import { type ChatFilter, type StoredPair, storedPairs } from "./examples.js";

const VOTES_IN_PAGE = 2000;

/** FastChat's words. */
const WINNERS: Record<Winner, string> = { a: "model_a", b: "model_b", tie: "tie", both_bad: "tie (bothbad)" };
const VOTES_HEADER =
  "model_a,model_b,winner,name_a,name_b,voter,time,counted,ignored_because,chars_a,chars_b,battle_id,tag\n";

/** A spreadsheet would run a cell that begins like this. The library's own pattern misses one of several lines. */
const FORMULA = /^\s*[=+@-]|^[\t\r]/;
const csv = (rows: unknown[][]): string => `${Papa.unparse(rows, { escapeFormulae: FORMULA, newline: "\n" })}\n`;

/** `names` are the models' display names. */
export async function* votesCsv(db: Database, names: ReadonlyMap<string, string>): AsyncGenerator<string> {
  yield VOTES_HEADER;
  const votes = db.selectFrom("votes").selectAll().orderBy("id").limit(VOTES_IN_PAGE);
  for await (const rows of pages(0, (id) => votes.where("id", ">", id).execute())) {
    yield csv(
      rows.map((vote) => [
        ...[vote.model_a, vote.model_b, WINNERS[vote.winner], names.get(vote.model_a), names.get(vote.model_b)],
        ...[vote.voter, timestamp(vote.created_at), vote.ignored === null, vote.ignored],
        ...[vote.chars_a, vote.chars_b, vote.battle_id, vote.tag],
      ]),
    );
  }
}

export type PairFormat = "text" | "messages";

function pairLine(format: PairFormat, { context: conversation, chosen, rejected }: StoredPair): string {
  if (format === "text") {
    const prompt = promptText(formatterLayout(PYGMALION, conversation, () => 0).render(conversation));
    return `${JSON.stringify({ prompt, chosen, rejected })}\n`;
  }
  const system = systemText(conversation);
  const reply = (content: string): Message[] => [{ role: "assistant", content }];
  const prompt = [...(system ? [{ role: "system", content: system }] : []), ...conversation.messages];
  return `${JSON.stringify({ prompt, chosen: reply(chosen), rejected: reply(rejected) })}\n`;
}

/** A pair holds its persona, so a chat with a private card is exported only by the account that had it. */
export async function* preferencePairs(
  db: Database,
  format: PairFormat,
  reader: Caller = ADMIN,
): AsyncGenerator<string> {
  const readable = new Set([undefined, ...(await new CharacterCards(db).list(reader)).map(({ id }) => id)]);
  const givesChat: ChatFilter = ({ character }, voter) => readable.has(character) || ownersFor(reader).includes(voter);
  for await (const pair of storedPairs(db, givesChat)) yield pairLine(format, pair);
}
