import { SAMPLER_STEPS, type SamplerStep, type Sampling } from "../../protocol/worker.js";
import type { GenerationParams } from "../models/generation-params.js";

const windowOf = (tokens: number | undefined): number | undefined => (tokens === -1 ? undefined : tokens);
const isStep = (name: string): name is SamplerStep => SAMPLER_STEPS.includes(name as SamplerStep);

/** A sampler that is switched on has llama.cpp's defaults for the rest of its settings. */
export function samplingOf(params: GenerationParams, seed: number | undefined): Sampling {
  const {
    dry_multiplier = 0,
    dry_base = 1.75,
    dry_allowed_length = 2,
    dry_sequence_breakers = ["\n", ":", '"', "*"],
  } = params;
  const { xtc_probability = 0, xtc_threshold = 0.1, dynatemp_range = 0, dynatemp_exponent = 1 } = params;
  const {
    mirostat = 0,
    mirostat_tau = 5,
    mirostat_eta = 0.1,
    typical_p = 1,
    logit_bias = [],
    banned_tokens = [],
  } = params;
  const dry = {
    multiplier: dry_multiplier,
    base: dry_base,
    allowedLength: Math.max(1, dry_allowed_length),
    window: windowOf(params.dry_penalty_last_n),
    breakers: dry_sequence_breakers,
  };
  return {
    temperature: params.temperature,
    topK: params.top_k,
    topP: params.top_p,
    minP: params.min_p,
    presencePenalty: params.presence_penalty,
    frequencyPenalty: params.frequency_penalty,
    repetitionPenalty: params.repetition_penalty,
    repetitionWindow: windowOf(params.repeat_last_n),
    typicalP: typical_p < 1 ? typical_p : undefined,
    dry: dry_multiplier > 0 && dry_base >= 1 ? dry : undefined,
    xtc: xtc_probability > 0 ? { probability: xtc_probability, threshold: xtc_threshold } : undefined,
    dynamicTemperature: dynatemp_range > 0 ? { range: dynatemp_range, exponent: dynatemp_exponent } : undefined,
    mirostat: mirostat > 0 ? { version: mirostat, tau: mirostat_tau, eta: mirostat_eta } : undefined,
    order: params.samplers?.length ? params.samplers.filter(isStep) : undefined,
    bias: [
      // OpenAI's -100 is a ban.
      ...logit_bias.map(([token, bias]): [number | string, number | null] => [
        token,
        bias === false || bias <= -100 ? null : bias,
      ]),
      ...banned_tokens.map((token): [number, null] => [token, null]),
    ],
    bannedStrings: params.banned_strings,
    seed,
  };
}
