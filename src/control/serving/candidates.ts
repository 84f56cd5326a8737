import type { FinishReason, GenerationEvent, TokenReport } from "../../common/protocol/worker.js";

export interface Candidate {
  text: string;
  tokens: TokenReport[];
  reason: FinishReason;
  tokenCount: number;
  meanLogprob?: number;
  /** Only while it can be resumed. */
  tokenIds?: number[];
  /** Why it ranks below the others, whatever its score. */
  setAside?: "rejected_early" | "flagged";
  /** In a reward blend, who wrote it. */
  member?: string;
}

/** Joins a stream's pieces into whole candidates. */
export function gather(candidates: Candidate[], event: Exclude<GenerationEvent, { type: "prompt_logprobs" }>): void {
  const candidate = (candidates[event.candidate] ??= { text: "", tokens: [], reason: "stop", tokenCount: 0 });
  if (event.type === "text") {
    candidate.text += event.text;
    for (const token of event.tokens) candidate.tokens.push(token);
  } else {
    candidate.reason = event.reason;
    candidate.tokenCount = event.tokenCount;
    candidate.meanLogprob = event.meanLogprob;
    candidate.tokenIds = event.tokenIds;
  }
}
