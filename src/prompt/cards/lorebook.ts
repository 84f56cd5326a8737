import { z } from "zod";
import { invalid } from "../../errors/errors.js";
import { inTime, isTimeout } from "../../input/time.js";
import { boundedArray } from "../../input/validation.js";
import type { Lore, Message } from "../conversation.js";
import { keyFinder } from "./key-finder.js";

/** The largest books have a few thousand. */
const MAX_ENTRIES = 10_000;
const MAX_KEYS = 1000;
const DEFAULT_SCAN_DEPTH = 4;
/** Both sides of a battle must get the same lore, so neither model's tokenizer counts it. */
const CHARS_PER_TOKEN = 4;
/** As much as a persona may have. */
const MAX_LORE_TOKENS = 16_000;
/** Real books take milliseconds; a pattern that backtracks may never end. */
const SCAN_TIMEOUT_MS = 1000;

const keys = z
  .preprocess(
    (value) => (typeof value === "string" ? value.split(",") : value),
    boundedArray(z.coerce.string().trim(), 0, MAX_KEYS).nullish(),
  )
  .optional()
  .transform((values) => (values ?? []).filter(Boolean));
const flag = z.boolean().nullish();
const number = z
  .union([z.number(), z.string().trim().min(1).transform(Number).pipe(z.number())], "must be a number")
  .nullish();

const entrySchema = z.object({
  keys,
  secondary_keys: keys,
  content: z
    .string()
    .nullish()
    .transform((content) => content ?? ""),
  enabled: flag,
  constant: flag,
  selective: flag,
  case_sensitive: flag,
  use_regex: flag,
  insertion_order: number,
  priority: number,
  position: z.unknown().optional(),
});
type Entry = z.infer<typeof entrySchema>;

export const lorebookSchema = z.object({
  scan_depth: number,
  token_budget: number,
  recursive_scanning: flag,
  entries: boundedArray(entrySchema, 0, MAX_ENTRIES)
    .nullish()
    .transform((entries) => entries ?? []),
});
export type Lorebook = z.infer<typeof lorebookSchema>;

/** V3's decorators are lines that begin with @@. */
const textOf = ({ content }: Entry): string => content.replace(/^@@.*$/gm, "").trim();

/** One key of one entry. */
interface Trigger {
  entry: Entry;
  key: string;
  isSecondary: boolean;
}

function patternOf({ entry, key }: Trigger): RegExp | undefined {
  // SillyTavern sets use_regex on every entry, and writes its real patterns between slashes.
  const [, source = key, flags = entry.case_sensitive ? "" : "i"] = /^\/(.+)\/([a-z]*)$/s.exec(key) ?? [];
  if (source === key && !(entry.use_regex && /[\\|*+?[(^$]/.test(key))) return undefined;
  try {
    return new RegExp(source, flags);
  } catch {
    // V3 says that a bad pattern matches nothing.
    return undefined;
  }
}

/** Takes a text piece by piece, and gives the triggers that each piece sets off. */
function scanner(triggers: Trigger[]): (piece: string) => Trigger[] {
  const finders = [true, false].map((isExact) => {
    const fold = (text: string): string => (isExact ? text : text.toLowerCase());
    const byKey = new Map<string, Trigger[]>();
    for (const trigger of triggers.filter(({ entry }) => Boolean(entry.case_sensitive) === isExact)) {
      const key = fold(trigger.key);
      if (!byKey.has(key)) byKey.set(key, []);
      byKey.get(key)?.push(trigger);
    }
    const find = keyFinder(byKey.keys());
    return (piece: string) => find(fold(piece)).flatMap((key) => byKey.get(key) ?? []);
  });
  const patterns = new Map(
    triggers.map((trigger) => [trigger, patternOf(trigger)] as const).filter(([, pattern]) => pattern),
  );
  let whole: string | undefined;
  return (piece) => {
    const text = (whole = whole === undefined ? piece : `${whole}\n${piece}`);
    const matched = [...patterns].flatMap(([trigger, pattern]) => (pattern?.test(text) ? [trigger] : []));
    for (const trigger of matched) patterns.delete(trigger);
    return [...matched, ...finders.flatMap((find) => find(piece))];
  };
}

function activeEntries(book: Lorebook, messages: readonly Message[]): Entry[] {
  const entries = book.entries.filter((entry) => entry.enabled !== false && textOf(entry) !== "");
  const recent = messages.slice(Math.max(0, messages.length - (book.scan_depth ?? DEFAULT_SCAN_DEPTH)));
  const secondKeysOf = (entry: Entry): string[] => (entry.selective ? entry.secondary_keys : []);
  const scan = scanner(
    entries
      .filter(({ constant }) => !constant)
      .flatMap((entry) => [
        ...entry.keys.map((key) => ({ entry, key, isSecondary: false })),
        ...secondKeysOf(entry).map((key) => ({ entry, key, isSecondary: true })),
      ]),
  );
  const [hasFirst, hasSecond, active] = [new Set<Entry>(), new Set<Entry>(), new Set<Entry>()];
  const places = new Map(entries.map((entry, index) => [entry, index]));
  const inOrder = (some: Iterable<Entry>): Entry[] =>
    [...some].sort((a, b) => (places.get(a) as number) - (places.get(b) as number));
  let piece = recent.map(({ content }) => content).join("\n");
  for (let found = new Set(entries.filter(({ constant }) => constant)); ; found = new Set()) {
    for (const { entry, isSecondary } of scan(piece)) {
      (isSecondary ? hasSecond : hasFirst).add(entry);
      const isCalled = hasFirst.has(entry) && (hasSecond.has(entry) || secondKeysOf(entry).length === 0);
      if (isCalled && !active.has(entry)) found.add(entry);
    }
    for (const entry of found) active.add(entry);
    if (found.size === 0 || !book.recursive_scanning) return inOrder(active);
    piece = inOrder(found).map(textOf).join("\n");
  }
}

const priorityOf = (entry: Entry): number => entry.priority ?? entry.insertion_order ?? 0;

/** The texts of the most important entries. */
function withinBudget(entries: Entry[], tokens: number, expand: (text: string) => string): Map<Entry, string> {
  const texts = new Map<Entry, string>();
  let room = tokens * CHARS_PER_TOKEN;
  for (const entry of entries.toSorted((a, b) => priorityOf(b) - priorityOf(a))) {
    const text = expand(textOf(entry));
    if ((room -= text.length) < 0) break;
    if (text !== "") texts.set(entry, text);
  }
  return texts;
}

/** The entries that the recent messages call up, placed before or after the character's description. */
export function loreFor(
  book: Lorebook,
  messages: readonly Message[],
  { before, after, expand }: { before: number; after: number; expand: (text: string) => string },
): Lore[] {
  let active: Entry[];
  try {
    active = inTime(() => activeEntries(book, messages), SCAN_TIMEOUT_MS);
  } catch (error) {
    if (!isTimeout(error)) throw error;
    throw invalid(
      `The card's lorebook took over ${SCAN_TIMEOUT_MS} ms to scan. Simplify the patterns in its keys, or turn off recursive scanning.`,
    );
  }
  const texts = withinBudget(active, Math.min(book.token_budget || Infinity, MAX_LORE_TOKENS), expand);
  const offsetOf = ({ position }: Entry): number => (position === "before_char" || position === 0 ? before : after);
  return active
    .filter((entry) => texts.has(entry))
    .sort((a, b) => offsetOf(a) - offsetOf(b) || (a.insertion_order ?? 0) - (b.insertion_order ?? 0))
    .map((entry) => ({ text: texts.get(entry) as string, at: offsetOf(entry), priority: priorityOf(entry) }));
}
