import { inflateSync } from "node:zlib";
import { z } from "zod";
import { invalid, PaddockError, rootCause, tooLarge } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { decodeText, isRecord, parseLenientJson } from "../../input/text.js";
import { boundedArray, validate } from "../../input/validation.js";
import { lorebookSchema } from "./lorebook.js";

const SIGNATURE = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");
const MAX_INFLATED_BYTES = 16 << 20;

const isPng = (bytes: Buffer): boolean => bytes.subarray(0, SIGNATURE.length).equals(SIGNATURE);

/** What follows a text chunk's keyword. Cards are written as tEXt, but image tools rewrite that as the other two. */
function textIn(type: string, rest: Buffer): Buffer {
  const inflate = (bytes: Buffer): Buffer => inflateSync(bytes, { maxOutputLength: MAX_INFLATED_BYTES });
  if (type === "tEXt") return rest;
  if (type === "zTXt") return inflate(rest.subarray(1));
  const text = rest.subarray(rest.indexOf(0, rest.indexOf(0, 2) + 1) + 1);
  return rest[0] === 1 ? inflate(text) : text;
}

/** The bytes of the card's JSON. The usual library for chunks allocates whatever length a damaged file claims. */
function cardInPng(png: Buffer): Buffer {
  const chunks = new Map<string, { type: string; rest: Buffer }>();
  let type = "";
  for (let at = SIGNATURE.length; type !== "IEND" && at + 12 <= png.length;) {
    const end = at + 8 + png.readUInt32BE(at);
    if (end > png.length) break;
    type = png.toString("latin1", at + 4, at + 8);
    if (["tEXt", "zTXt", "iTXt"].includes(type)) {
      const keyword = /^(chara|ccv3)\0/i.exec(png.toString("latin1", at + 8, at + 14))?.[1]?.toLowerCase();
      if (keyword) chunks.set(keyword, { type, rest: png.subarray(at + 9 + keyword.length, end) });
    }
    at = end + 4;
  }
  const chunk = chunks.get("ccv3") ?? chunks.get("chara");
  if (!chunk) {
    throw invalid(
      type === "IEND"
        ? "This picture holds no character card. Chat apps and image editors strip it, so use the original file or its JSON."
        : "This PNG is cut short, and its card is missing. Download it again.",
    );
  }
  return Buffer.from(textIn(chunk.type, chunk.rest).toString("latin1"), "base64");
}

/** The largest lorebooks have about a megabyte. */
const MAX_CARD_JSON_BYTES = 4 << 20;
const MAX_GREETINGS = 1000;

/** The names that Pygmalion's tools gave V1's fields. */
const OLDER_NAMES = new Map([
  ["char_name", "name"],
  ["char_persona", "description"],
  ["world_scenario", "scenario"],
  ["char_greeting", "first_mes"],
  ["example_dialogue", "mes_example"],
]);
const V1_TEXTS = ["description", "personality", "scenario", "first_mes", "mes_example"];

const text = z
  .string()
  .nullish()
  .transform((value) => (value ?? "").replace(/\r\n?/g, "\n").trim());
const texts = boundedArray(text, 0, MAX_GREETINGS)
  .nullish()
  .transform((values) => (values ?? []).filter(Boolean));
const name = text.pipe(z.string().max(LIMITS.nameChars)).transform((value) => value.replace(/\s+/g, " "));

/** What reaches a prompt. Notes, tags and the creator's name never do. */
const cardSchema = z.object({
  name: name.transform((value) => value || "Character"),
  nickname: name,
  description: text,
  personality: text,
  scenario: text,
  first_mes: text,
  mes_example: text,
  system_prompt: text,
  post_history_instructions: text,
  alternate_greetings: texts,
  character_book: lorebookSchema.nullish(),
  // Other tools' extensions have any shape.
  extensions: z
    .preprocess(
      (value) => (isRecord(value) ? value : {}),
      z.object({ paddock: z.object({ openers: texts }).nullish() }),
    )
    .optional(),
});
export type Card = z.infer<typeof cardSchema>;

function withUsualNames(fields: Record<string, unknown>): Record<string, unknown> {
  const entries = Object.entries(fields).map(([key, value]) => [key.trim().toLowerCase(), value] as const);
  const older = entries.flatMap(([key, value]) => (OLDER_NAMES.has(key) ? [[OLDER_NAMES.get(key), value]] : []));
  return Object.fromEntries([...older, ...entries]) as Record<string, unknown>;
}

/** Takes what `cardJsonIn` gives. Reads V1, V2 and V3. Where V1's fields are repeated beside `data`, `data` wins. */
export function parseCard(json: string): Card {
  const parsed: unknown = JSON.parse(json);
  if (Array.isArray(parsed)) throw invalid("The file holds a list, not one card. Save each card in a file of its own.");
  const top = withUsualNames(isRecord(parsed) ? parsed : {});
  const fields = isRecord(top.data) ? withUsualNames(top.data) : top;
  if ("entries" in fields) throw invalid("This is a lorebook, not a card. Link it to a character, and export that.");
  if (!("name" in fields) || !V1_TEXTS.some((key) => key in fields)) {
    throw invalid(`This is not a character card. A card has a name, and one of ${V1_TEXTS.join(", ")}.`);
  }
  return validate(cardSchema, fields, "character card");
}

/** The card's JSON with every key that it has, from a PNG or JSON file. */
export function cardJsonIn(file: Buffer): string {
  if (["\xff\xd8\xff", "GIF8", "RIFF", "PK"].some((magic) => file.toString("latin1", 0, 4).startsWith(magic))) {
    throw invalid("This is a JPEG, GIF, WebP or CHARX file. Export the card as PNG or JSON.");
  }
  let bytes: Buffer;
  try {
    bytes = isPng(file) ? cardInPng(file) : file;
  } catch (error) {
    throw error instanceof PaddockError
      ? error
      : invalid(`The card in this PNG is damaged (${rootCause(error)}). Export it again.`);
  }
  if (bytes.length > MAX_CARD_JSON_BYTES) {
    throw tooLarge(
      `The card's JSON has ${bytes.length} bytes, over the limit of ${MAX_CARD_JSON_BYTES}. Export it without its pictures.`,
    );
  }
  const source = decodeText(bytes, "The card");
  try {
    return JSON.stringify(parseLenientJson(source));
  } catch (error) {
    throw invalid(`The card is not valid JSON (${rootCause(error)}). Correct it, or export it again.`);
  }
}
