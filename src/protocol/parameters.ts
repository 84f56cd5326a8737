// Each generation parameter is declared here once. Schemas, flags, forms, presets and bridges are made from the table.
import { z } from "zod";
import { LIMITS } from "../input/limits.js";
import { boundedArray, integerIn, numberIn } from "../input/validation.js";

/** A parameter's other names, and how each dialect treats it. */
interface Spellings {
  /** Other names in a request's body. Every dialect takes the table's own name too. */
  aliases?: string[];
  /** The key under `parameters` in LocalAI's YAML. */
  yaml?: string;
  /** The values that LocalAI's YAML uses for "not set". */
  yamlUnset?: number[];
  /** SillyTavern's names, of which the first is written. */
  preset?: string[];
  /** What an OpenAI-compatible server is sent: both vLLM's name and llama-server's. */
  openai?: string[];
  /** The field of LocalAI's `PredictOptions`. */
  grpc?: string;
}

export interface Parameter<Value = unknown> extends Spellings {
  /** The bounds of a value that is set. */
  schema: z.ZodType<NonNullable<Value>>;
  default: Value;
  help: string;
  /** The parameter that switches this one's sampler on. Until it leaves its default, this one has no effect. */
  switchedBy?: string;
  isNullable?: boolean;
}

function parameter<Value extends NonNullable<unknown>>(
  schema: z.ZodType<Value>,
  fallback: NoInfer<Value>,
  help: string,
  more: Spellings & Pick<Parameter, "switchedBy"> = {},
): Parameter<Value> {
  return { schema, default: fallback, help, ...more };
}

/** A parameter that may have no value. */
function nullable<Value extends NonNullable<unknown>>(
  schema: z.ZodType<Value>,
  fallback: NoInfer<Value> | null,
  help: string,
  more: Spellings = {},
): Parameter<Value | null> {
  return { schema, default: fallback, help, isNullable: true, ...more };
}

function aboveZeroUpTo(max: number): z.ZodNumber {
  const rule = `must be a number above 0 and at most ${max}`;
  return z.number(rule).gt(0, rule).max(max, rule);
}

const WORD_RULE = `must be a string of 1 to ${LIMITS.stopWordChars} characters`;
const word = z.string(WORD_RULE).min(1, WORD_RULE).max(LIMITS.stopWordChars, WORD_RULE);
const tokens = (min: number): z.ZodNumber => integerIn(min, LIMITS.tokens);
const bias = z.tuple([z.union([tokens(0), word]), z.union([numberIn(-1000, 1000), z.literal(false)])]);

/** The steps that narrow the choice of a token, in transformers' order, by llama.cpp's names. */
const STEPS = ["temperature", "top_k", "top_p", "min_p", "typ_p", "xtc"] as const;
export type SamplerStep = (typeof STEPS)[number];
/** The order of llama.cpp, and so of LocalAI and Ollama. */
export const TEMPERATURE_LAST: SamplerStep[] = ["top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"];
const STEP_SPELLINGS: Record<string, string> = { temp: "temperature", typical_p: "typ_p", typical: "typ_p" };
const step = z.preprocess(
  (name) => (typeof name === "string" && Object.hasOwn(STEP_SPELLINGS, name) ? STEP_SPELLINGS[name] : name),
  // llama.cpp's other steps either come first here or are not served.
  z.enum([...STEPS, "penalties", "dry", "top_n_sigma", "tfs_z", "adaptive_p", "infill"]),
);

const SAMPLERS = {
  temperature: parameter(numberIn(0, Infinity), 1, "higher is more random, and 0 takes the likeliest token"),
  top_p: parameter(aboveZeroUpTo(1), 1, "keep the likeliest tokens that hold this much probability"),
  top_k: parameter(tokens(0), 40, "keep this many of the likeliest tokens; 0 is off"),
  min_p: parameter(numberIn(0, 1), 0, "drop tokens below this share of the likeliest one's probability"),
  typical_p: parameter(numberIn(0, 1), 1, "keep the most typical tokens that hold this much probability"),
  presence_penalty: parameter(numberIn(-2, 2), 0, "discourage tokens that the reply has used"),
  frequency_penalty: parameter(numberIn(-2, 2), 0, "discourage tokens by how often the reply has used them"),
  repetition_penalty: parameter(aboveZeroUpTo(10), 1, "discourage tokens of the prompt and the reply; 1 is off"),
  repeat_last_n: parameter(tokens(-1), -1, "the newest tokens that the repetition penalty counts; -1 is all"),
  dry_multiplier: parameter(numberIn(0, 100), 0, "discourage repeated phrases, such as 0.8; 0 is off"),
  dry_base: parameter(numberIn(0, 100), 1.75, "how fast DRY's penalty grows with a repeat's length"),
  dry_allowed_length: parameter(integerIn(0, 1000), 2, "the length of a repeat at which DRY's penalty starts"),
  dry_penalty_last_n: parameter(tokens(-1), -1, "the newest tokens that DRY searches; -1 is all"),
  dry_sequence_breakers: parameter(
    boundedArray(word, 0, LIMITS.stopWords),
    ["\n", ":", '"', "*"],
    "what ends a repeat",
  ),
  xtc_probability: parameter(numberIn(0, 1), 0, "how often to pass over the likeliest tokens, such as 0.5; 0 is off"),
  xtc_threshold: parameter(numberIn(0, 1), 0.1, "the probability from which XTC counts a token as likely"),
  dynatemp_range: parameter(numberIn(0, 100), 0, "how far the temperature moves with the entropy; 0 is off"),
  dynatemp_exponent: parameter(numberIn(0, 100), 1, "the curve from entropy to temperature"),
  mirostat: parameter(
    integerIn(0, 2),
    0,
    "Mirostat's version, which replaces every step but the temperature; 0 is off",
  ),
  mirostat_tau: parameter(numberIn(0, 100), 5, "the surprise that Mirostat aims at, in bits a token"),
  mirostat_eta: parameter(numberIn(0, 10), 0.1, "how fast Mirostat corrects itself"),
  samplers: parameter(
    boundedArray(step, 0, 32),
    ["penalties", "dry", ...STEPS],
    "the order of the steps; one that is left out is off",
  ),
  banned_strings: parameter(boundedArray(word, 0, LIMITS.bannedStrings), [], "texts that a reply must not hold"),
  banned_tokens: parameter(boundedArray(tokens(0), 0, LIMITS.biasedTokens), [], "ids of tokens that are never drawn"),
  logit_bias: parameter(
    boundedArray(bias, 0, LIMITS.biasedTokens),
    [],
    "pairs of a token or a text and its bias; false or -100 bans",
  ),
};

export const PARAMETERS = {
  ...SAMPLERS,
  stopping_words: parameter(
    boundedArray(word, 0, LIMITS.stopWords).transform((words) => [...new Set(words)]),
    [],
    "texts that end the answer",
  ),
  max_input_tokens: nullable(tokens(1), null, "truncate prompts to this length"),
  max_output_tokens: nullable(tokens(1), null, "end answers at this length"),
  thinking: nullable(z.boolean("must be true or false"), null, "whether the model thinks before it answers"),
  max_thinking_tokens: nullable(tokens(0), 4096, "end a thought at this length, and go on to the answer"),
  best_of: parameter(integerIn(1, LIMITS.candidates), 1, "candidates for each reply, or 4 with a reward model"),
  truncation_step: parameter(numberIn(0, 0.5), 0.25, "the share of the prompt that is dropped at once"),
  reward_max_token_input: nullable(tokens(16), null, "the most tokens that the reward model reads"),
  early_rejection_tokens: nullable(
    tokens(0),
    null,
    "score the candidates at this length, such as 8, and finish only the best",
  ),
};

export type ParameterName = keyof typeof PARAMETERS;
/** Complete: a sampler that is off has the value at which it does nothing, and null is no value. */
export type GenerationParams = { [Name in ParameterName]: (typeof PARAMETERS)[Name]["default"] };
/** Null and absence both mean unset. */
export type GivenParams = { [Name in ParameterName]?: GenerationParams[Name] | null };
/** Without a seed, the randomness is fresh. */
export type Sampling = Pick<GenerationParams, keyof typeof SAMPLERS> & { seed?: number };

/** The table's rows, in order. */
export const PARAMETER_ROWS = Object.entries(PARAMETERS) as [ParameterName, Parameter][];

const fromRows = (make: (row: Parameter) => unknown): unknown =>
  Object.fromEntries(PARAMETER_ROWS.map(([name, row]) => [name, make(row)]));

export const DEFAULT_PARAMS = fromRows((row) => row.default) as GenerationParams;

export const CHAIVERSE_LIMITS = {
  max_input_tokens: 512,
  max_output_tokens: 64,
  stopping_words: ["\n"],
  reward_max_token_input: 256,
} satisfies GivenParams;

export const givenParamsSchema = z.strictObject(
  fromRows(({ schema }) => schema.nullish()) as {
    [Name in ParameterName]: z.ZodOptional<z.ZodNullable<z.ZodType<NonNullable<GenerationParams[Name]>>>>;
  },
);

/** Reads stored parameters. An absent one takes its default, so a new parameter needs no migration. */
export const paramsSchema = z.object(
  fromRows((row) => (row.isNullable ? row.schema.nullable() : row.schema).default(row.default as never)) as {
    [Name in ParameterName]: z.ZodDefault<z.ZodType<GenerationParams[Name]>>;
  },
);

export function samplingOf(params: GenerationParams, seed?: number): Sampling {
  const samplers = Object.keys(SAMPLERS).map((name) => [name, params[name as ParameterName]]);
  return { ...Object.fromEntries(samplers), seed } as Sampling;
}

/** The biases and the bans as one list, in which -Infinity bans. A text stands for each of its tokens. */
export function biasesOf({ logit_bias, banned_tokens }: Sampling): [token: number | string, bias: number][] {
  return [
    // OpenAI's -100 is a ban.
    ...logit_bias.map(([token, by]): [number | string, number] => [token, by === false || by <= -100 ? -Infinity : by]),
    ...banned_tokens.map((token): [number, number] => [token, -Infinity]),
  ];
}
