// The ways in which a comparison varies its models. Every contestant takes one level of each axis.
import { parse } from "node:path";
import { InvalidArgumentError } from "commander";
import JSON5 from "json5";
import { invalid } from "../../errors/errors.js";
import { PARAMETER_ROWS, spellingsIn } from "../../protocol/parameters.js";
import { readSettingsFile, readSystemPrompt } from "../settings-file.js";

type Values = Record<string, unknown>;

export interface Level {
  /** For a contestant's name. */
  label: string;
  /** For a message: the file or the flag that it came from. */
  origin: string;
  settings?: Values;
  preset?: Values;
  /** Parameters, which override both. */
  params?: Values;
}
export type Axis = Level[];

/** The values that `--set` gives each key. */
export type Spans = Map<string, unknown[]>;

export interface AxisOptions {
  settings?: string[];
  system?: string[];
  set?: Spans;
}

/** Settings beside the parameters that are one word. */
const WORD_SETTINGS = ["quantization", "formatter"];
const ROWS = new Map<string, (typeof PARAMETER_ROWS)[number][1]>(PARAMETER_ROWS);
const ALIASES = [...spellingsIn("alias"), ...spellingsIn("yaml")];

/** JSON where it is, as in `["a", "b"],[]`, and otherwise words. */
function valuesIn(text: string): unknown[] {
  try {
    return JSON5.parse(`[${text}]`);
  } catch {
    return text.split(",").flatMap((word) => word.trim() || []);
  }
}

/** For commander, which calls it for each `--set`. */
export function parseSpan(text: string, before: Spans = new Map()): Spans {
  const [, typed = "", list = ""] = /^([^=]*)=(.*)$/s.exec(text) ?? [];
  const word = typed.trim().toLowerCase().replaceAll("-", "_");
  const key = ALIASES.find(({ spelling }) => spelling === word)?.name ?? word;
  const row = ROWS.get(key);
  const given = valuesIn(list).map((value) => row?.tidy?.(value) ?? value);
  if (given.length === 0) throw new InvalidArgumentError("Write it like temperature=0.7,1.0.");
  if (!row && !WORD_SETTINGS.includes(key)) {
    throw new InvalidArgumentError(`Set one of ${[...ROWS.keys(), ...WORD_SETTINGS].join(", ")}.`);
  }
  const values = [...(before.get(key) ?? []), ...given];
  if (new Set(values.map((value) => JSON.stringify(value))).size < values.length) {
    throw new InvalidArgumentError("It gives a value twice. Put commas between values, and a point in a fraction.");
  }
  return new Map(before).set(key, values);
}

function spanned([key, values]: [string, unknown[]]): Axis {
  return values.map((value) => {
    const shown = typeof value === "string" ? value : JSON.stringify(value);
    const label = `${key} ${value === null ? "unset" : shown}`;
    return { label, origin: `${key}=${shown}`, [ROWS.has(key) ? "params" : "settings"]: { [key]: value } };
  });
}

/** Files go by their names, or by their paths where two have one name. */
function fromFiles(paths: readonly string[], read: (path: string) => Promise<Partial<Level>>): Promise<Axis> {
  const twice = paths.find((path, index) => paths.indexOf(path) < index);
  if (twice) throw invalid(`${twice} is named twice. Name each file once.`);
  const isUnique = new Set(paths.map((path) => parse(path).name)).size === paths.length;
  return Promise.all(
    paths.map(async (path) => ({ label: isUnique ? parse(path).name : path, origin: path, ...(await read(path)) })),
  );
}

async function settingsLevel(path: string): Promise<Partial<Level>> {
  const { settings, preset } = await readSettingsFile(path);
  return { settings, preset, ...(typeof settings.model_name === "string" && { label: settings.model_name }) };
}

/** A later axis overrides an earlier one. */
export async function axesOf({ settings = [], system = [], set }: AxisOptions): Promise<Axis[]> {
  const axes = [
    await fromFiles(settings, settingsLevel),
    await fromFiles(system, async (path) => ({ settings: { system_prompt: await readSystemPrompt(path) } })),
    ...[...(set ?? [])].map(spanned),
  ];
  return axes.filter((axis) => axis.length > 0);
}
