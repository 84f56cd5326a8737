import { DEFAULT_PARAMS, samplingOf } from "../../protocol/parameters.js";

/** Draws from the model's own distribution. */
export const NEUTRAL = samplingOf({ ...DEFAULT_PARAMS, top_k: 0 });
