import type { Sampling } from "../../protocol/worker.js";

/** Draws from the model's own distribution. */
export const NEUTRAL: Sampling = {
  temperature: 1,
  topK: 0,
  topP: 1,
  minP: 0,
  presencePenalty: 0,
  frequencyPenalty: 0,
  repetitionPenalty: 1,
};
