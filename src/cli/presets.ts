// SillyTavern's presets for text completion and for chat completion.
import { PaddockError } from "../errors/errors.js";
import { defined } from "../input/validation.js";
import type { ModelInfo } from "../server/dialects/chaiverse/model-info.js";
import { printable } from "./terminal.js";

/** Ours, then the preset's names for it. The first is the one that is written. */
const NAMES: Record<string, string[]> = {
  temperature: ["temp", "temperature"],
  repetition_penalty: ["rep_pen", "repetition_penalty"],
  frequency_penalty: ["freq_pen", "frequency_penalty"],
  presence_penalty: ["presence_pen", "presence_penalty"],
  max_output_tokens: ["genamt", "openai_max_tokens"],
  mirostat: ["mirostat_mode"],
  ...Object.fromEntries(
    [
      ...["top_p", "top_k", "min_p", "typical_p", "mirostat_tau", "mirostat_eta", "xtc_threshold", "xtc_probability"],
      ...["dry_multiplier", "dry_base", "dry_allowed_length", "dynatemp_exponent", "samplers"],
    ].map((name) => [name, [name]]),
  ),
};
/** Samplers that paddock lacks, with the value at which each is off. */
const UNSERVED = {
  top_a: 0,
  tfs: 1,
  epsilon_cutoff: 0,
  eta_cutoff: 0,
  smoothing_factor: 0,
  nsigma: 0,
  no_repeat_ngram_size: 0,
  guidance_scale: 1,
};
const TRANSFORMERS_ORDER = ["penalties", "dry", "temperature", "top_k", "top_p", "min_p", "typ_p", "xtc"];

export const isPreset = (values: Record<string, unknown>): boolean =>
  ["temp", "rep_pen", "openai_max_tokens"].some((key) => key in values);

/** One a line: `[ids]`, or text with or without quotes. */
function bansIn(text: unknown): { banned_tokens?: unknown[]; banned_strings?: string[] } {
  const lines = (typeof text === "string" ? text : "").split(/\r?\n/).filter((line) => line.trim() !== "");
  const isIds = (line: string): boolean => /^\[[\d,\s]*\]$/.test(line.trim());
  const tokens = lines.filter(isIds).flatMap((line) => line.match(/\d+/g)?.map(Number) ?? []);
  const strings = lines.filter((line) => !isIds(line)).map((line) => line.replace(/^"(.*)"$|^\{(.*)\}$/, "$1$2"));
  return defined({
    banned_tokens: tokens.length > 0 ? tokens : null,
    banned_strings: strings.length > 0 ? strings : null,
  });
}

function breakersIn(value: unknown, path: string): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value || "[]") : value;
  } catch {
    throw new PaddockError(
      "invalid_request",
      `dry_sequence_breakers in ${path} is not a JSON list. Write it like ["\\n", ":"].`,
    );
  }
}

/** Some versions save a slider's number as text. NaN would travel as null, which means "not set". */
const asSetting = (value: unknown): unknown =>
  typeof value === "string" && /^-?[\d.]+$/.test(value)
    ? Number(value)
    : typeof value === "number" && !Number.isFinite(value)
      ? String(value)
      : value;

/** As `generation_params`. The server checks the ranges. */
export function fromPreset(saved: Record<string, unknown>, path: string): Record<string, unknown> {
  const preset = Object.fromEntries(Object.entries(saved).map(([key, value]) => [key, asSetting(value)]));
  const same = defined(
    Object.fromEntries(
      Object.entries(NAMES).map(([ours, theirs]) => [
        ours,
        theirs.map((name) => preset[name]).find((value) => value != null),
      ]),
    ),
  );
  if (Object.keys(same).length === 0) {
    throw new PaddockError("invalid_request", `${path} holds no sampling settings. Export a preset from SillyTavern.`);
  }
  const lost = Object.entries(UNSERVED).filter(([key, off]) => (preset[key] ?? off) !== off);
  if (lost.length > 0) {
    console.error(printable(`These settings of ${path} have no effect: ${lost.map(([key]) => key).join(", ")}.`));
  }
  const [low, high] = [Number(preset.min_temp), Number(preset.max_temp)];
  // There, a window of 0 is the whole context.
  const windowOf = (tokens: unknown): unknown => (tokens === 0 ? -1 : tokens);
  return defined({
    ...same,
    ...(preset.dynatemp === true && { temperature: (low + high) / 2, dynatemp_range: (high - low) / 2 }),
    top_k: same.top_k === -1 ? 0 : same.top_k,
    repeat_last_n: windowOf(preset.rep_pen_range),
    dry_penalty_last_n: windowOf(preset.dry_penalty_last_n),
    dry_sequence_breakers: breakersIn(preset.dry_sequence_breakers, path),
    ...bansIn(saved.banned_tokens),
  });
}

export function toPreset({ generation_params: params, submission_id: id }: ModelInfo): Record<string, unknown> {
  if (!params) {
    throw new PaddockError(
      "invalid_request",
      `${id} is a blend, whose members have settings of their own. Name one of them.`,
    );
  }
  const {
    temperature,
    dynatemp_range: range = 0,
    banned_tokens = [],
    banned_strings = [],
    dry_sequence_breakers: breakers,
  } = params;
  const off = { typical_p: 1, mirostat: 0, xtc_probability: 0, dry_multiplier: 0, samplers: TRANSFORMERS_ORDER };
  const values: Record<string, unknown> = { ...off, ...params };
  return defined({
    ...UNSERVED,
    ...Object.fromEntries(Object.entries(NAMES).map(([ours, [theirs]]) => [theirs as string, values[ours]])),
    rep_pen_range: Math.max(0, params.repeat_last_n ?? 0),
    dry_penalty_last_n: Math.max(0, params.dry_penalty_last_n ?? 0),
    dry_sequence_breakers: breakers && JSON.stringify(breakers),
    dynatemp: range > 0,
    ...(range > 0 && { min_temp: temperature - range, max_temp: temperature + range }),
    banned_tokens: [
      ...(banned_tokens.length > 0 ? [JSON.stringify(banned_tokens)] : []),
      ...banned_strings.map((text) => `"${text}"`),
    ].join("\n"),
    max_length: params.max_input_tokens + params.max_output_tokens,
  });
}
