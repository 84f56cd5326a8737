import { z } from "zod";
import { invalid, listSome, notFound, PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { boundedArray } from "../../input/validation.js";
import type { Conversation, Message } from "../../prompt/conversation.js";
import type { Database } from "../db/schema.js";
import { readValues, writeValues } from "../db/settings-table.js";
import { SKETCHES } from "./built-in.js";
import { mentions } from "./marks.js";

/** A probe takes six replies, so this many already take hours. */
export const MAX_CHARACTERS = 50;
const MAX_PROBES = 20;
export const USER_NAME = "Sam";

const text = (max: number): z.ZodString => z.string().trim().min(1).max(max);
const answer = z.union([text(200), z.number().transform(String)], "must be a word or a phrase");
const probeSchema = z.strictObject({
  question: text(1000),
  answers: z.preprocess(
    (given) => (Array.isArray(given) ? (given as unknown[]) : [given]),
    boundedArray(answer, 1, 20),
  ),
});

export const probedCharacterSchema = z
  .strictObject({
    name: text(LIMITS.nameChars),
    persona: text(16_000),
    probes: boundedArray(probeSchema, 1, MAX_PROBES),
  })
  .check(({ value: { persona, probes }, issues }) => {
    for (const [index, { question, answers }] of probes.entries()) {
      const message = !mentions(persona, answers)
        ? "must have one that is in the persona"
        : mentions(question, answers) && "must not be in the question, which would give them away";
      if (message) issues.push({ code: "custom", path: ["probes", index, "answers"], message, input: answers });
    }
  });
export type ProbedCharacter = z.infer<typeof probedCharacterSchema>;
export const charactersSchema = z.strictObject({ characters: boundedArray(probedCharacterSchema, 1, MAX_CHARACTERS) });
export const probedInfoSchema = probedCharacterSchema.safeExtend({ built_in: z.boolean() });

export const personaOf = (name: string, { about, facts }: (typeof SKETCHES)[number]): string =>
  [`You are ${name}, ${about}.`, ...facts.map(([fact]) => fact)].join(" ");

export const BUILT_IN: ProbedCharacter[] = SKETCHES.map((sketch) => ({
  name: sketch.name,
  persona: personaOf(sketch.name, sketch),
  probes: sketch.facts.map(([, question, answers]) => ({ question, answers })),
}));

export function sceneWith(
  { name, persona }: Pick<ProbedCharacter, "name" | "persona">,
  question: string,
  history: readonly Message[] = [],
): Conversation {
  const messages: Message[] = [...history, { role: "user", content: question }];
  return { memory: persona, botName: name, userName: USER_NAME, messages };
}

export async function addedCharacters(db: Database): Promise<ProbedCharacter[]> {
  return Object.values(await readValues(db, "evaluation_characters", () => probedCharacterSchema));
}

export async function probedCharacters(db: Database): Promise<{ data: z.infer<typeof probedInfoSchema>[] }> {
  const all = [...BUILT_IN, ...(await addedCharacters(db))];
  return { data: all.map((character) => ({ ...character, built_in: BUILT_IN.includes(character) })) };
}

/** One that has the name of an earlier one replaces it. */
export function addCharacters(db: Database, characters: readonly ProbedCharacter[]): Promise<void> {
  return db.transaction().execute(async (transaction) => {
    const byName = new Map(characters.map((character) => [character.name.toLowerCase(), character]));
    if (byName.size < characters.length) {
      throw invalid("Two of the characters have the same name. Join them, or rename one.");
    }
    await writeValues(transaction, "evaluation_characters", Object.fromEntries(byName));
    if ((await addedCharacters(transaction)).length <= MAX_CHARACTERS) return;
    throw new PaddockError("quota_exceeded", `At most ${MAX_CHARACTERS} characters can be added. Remove some first.`);
  });
}

export async function removeCharacter(db: Database, name: string): Promise<void> {
  const removed = await db
    .deleteFrom("evaluation_characters")
    .where("name", "=", name.toLowerCase())
    .executeTakeFirst();
  if (removed.numDeletedRows > 0n) return;
  const names = (await addedCharacters(db)).map((each) => each.name);
  const added = listSome(names, MAX_CHARACTERS) || "none";
  throw notFound(`No character named ${JSON.stringify(name.slice(0, 200))} was added. Those that were: ${added}.`);
}
