import type { ToolCall } from "../../prompt/conversation.js";
import type { FinishReason, GenerationEvent, TokenReport } from "../../protocol/worker.js";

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
  stopWord?: string;
  reasoning?: string;
  calls?: ToolCall[];
}

/** What is sorted out of a chat reply's text. A call's `index` counts within its candidate. */
export type PartEvent = { candidate: number } & (
  | { type: "reasoning"; text: string }
  | { type: "call"; index: number; id: string; name: string }
  | { type: "arguments"; index: number; text: string }
);

/** Joins a stream's pieces into whole candidates. */
export function gather(
  candidates: Candidate[],
  event: Exclude<GenerationEvent, { type: "prompt_logprobs" }> | PartEvent,
): void {
  const candidate = (candidates[event.candidate] ??= { text: "", tokens: [], reason: "stop", tokenCount: 0 });
  if (event.type === "text") {
    candidate.text += event.text;
    for (const token of event.tokens) candidate.tokens.push(token);
  } else if (event.type === "reasoning") candidate.reasoning = (candidate.reasoning ?? "") + event.text;
  else if (event.type === "call") (candidate.calls ??= []).push({ id: event.id, name: event.name, arguments: "" });
  else if (event.type === "arguments") (candidate.calls?.[event.index] as ToolCall).arguments += event.text;
  else {
    candidate.stopWord = event.stopWord;
    candidate.reason = event.reason;
    candidate.tokenCount = event.tokenCount;
    candidate.meanLogprob = event.meanLogprob;
    candidate.tokenIds = event.tokenIds;
  }
}
