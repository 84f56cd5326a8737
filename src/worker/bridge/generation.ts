import { EventEmitter, on, setMaxListeners } from "node:events";
import { randomInt } from "node:crypto";
import { PaddockError } from "../../errors/errors.js";
import type { FinishReason, GenerateRequest, GenerationEvent, Operations, TokenReport } from "../../protocol/worker.js";
import { ReplyStream } from "../../reply/reply-stream.js";
import { NO_STATS } from "../operations-server.js";
import { type OutsidePrompt, outsidePrompt } from "./prompts.js";

/** A million tokens. A back end that never stops must not fill the server's memory. */
const MAX_REPLY_BYTES = 4 << 20;
/** Seeds are 32-bit there, and some take 0 for "none". */
const MAX_SEED = 2 ** 31 - 1;

/** A part of one reply. The counts are totals so far. */
export interface Piece {
  bytes: Uint8Array;
  tokens?: TokenReport[];
  reason?: FinishReason;
  tokenCount?: number;
  promptTokens?: number;
}

export type Writer = (
  request: GenerateRequest,
  prompt: OutsidePrompt,
  seed: number,
  signal: AbortSignal,
) => AsyncIterable<Piece>;

/** Stop words are applied here too, since back ends differ in how many they take, and in whether they send them. */
async function* candidateEvents(
  { stop, input, shape, maxOutputTokens, logprobs }: GenerateRequest,
  candidate: number,
  pieces: AsyncIterable<Piece>,
  { label, onPromptTokens }: { label: string; onPromptTokens: (count: number) => void },
): AsyncGenerator<GenerationEvent> {
  const dropLeadingSpaces = input.kind === "chat" && !input.conversation.opening && !shape?.content;
  const stream = new ReplyStream<TokenReport[]>({ stop, dropLeadingSpaces });
  const seen = { bytes: 0, pieces: 0, scored: 0, logprob: 0 };
  let [reason, reported, stopWord]: [FinishReason?, number?, string?] = [];
  for await (const { bytes, tokens = [], ...piece } of pieces) {
    [reason, reported] = [piece.reason ?? reason, piece.tokenCount || reported];
    if (piece.promptTokens) onPromptTokens(piece.promptTokens);
    if ((seen.bytes += bytes.length) > MAX_REPLY_BYTES) {
      throw new PaddockError("backend_failed", `${label} wrote more than ${MAX_REPLY_BYTES} bytes. Set a token limit.`);
    }
    if (bytes.length > 0) seen.pieces++;
    for (const { logprob } of tokens) [seen.scored, seen.logprob] = [seen.scored + 1, seen.logprob + (logprob ?? 0)];
    const { text, notes, ...end } = stream.push(bytes, tokens);
    if (text !== "") yield { type: "text", candidate, text, tokens: notes.flat() };
    if ((stopWord = end.stopWord) !== undefined) break;
  }
  const { text, notes } = stopWord === undefined ? stream.end() : { text: "", notes: [] };
  if (text !== "") yield { type: "text", candidate, text, tokens: notes.flat() };
  if (logprobs !== undefined && seen.scored === 0 && seen.bytes > 0) {
    throw new PaddockError(
      "invalid_request",
      `${label} gives no log-probabilities. Leave out logprobs, and use best_of only with a reward model.`,
    );
  }
  const tokenCount = reported ?? seen.pieces;
  yield {
    ...{ type: "finished", candidate, tokenCount, stopWord },
    reason:
      stopWord === undefined ? (reason ?? (tokenCount >= (maxOutputTokens ?? Infinity) ? "length" : "stop")) : "stop",
    // An empty reply must not be the likeliest.
    meanLogprob: logprobs === undefined ? undefined : seen.scored > 0 ? seen.logprob / seen.scored : -Number.MAX_VALUE,
  };
}

/** Each candidate is a request of its own, since not every back end takes `n`. `accepted` waits for the first answer. */
export async function* generate(
  write: Writer,
  label: string,
  request: GenerateRequest,
  signal: AbortSignal,
): AsyncGenerator<Operations["generate"]["event"]> {
  const prompt = outsidePrompt(request, label);
  const [merged, startedAt] = [new EventEmitter(), performance.now()];
  const events = on(merged, "event", { signal }) as AsyncIterable<[GenerationEvent | { error: unknown }]>;
  setMaxListeners(0, signal);
  const seed = Math.abs(request.sampling.seed ?? randomInt(MAX_SEED)) % MAX_SEED;
  let promptTokens: number | undefined;
  async function run(candidate: number): Promise<void> {
    const pieces = write(request, prompt, ((seed + candidate) % MAX_SEED) + 1, signal);
    const listener = { label, onPromptTokens: (count: number) => (promptTokens = count) };
    for await (const event of candidateEvents(request, candidate, pieces, listener)) merged.emit("event", event);
  }
  for (let candidate = 0; candidate < request.candidates; candidate++) {
    run(candidate).catch((error: unknown) => merged.emit("event", { error }));
  }
  let [left, firstAt]: [number, number?] = [request.candidates];
  for await (const [event] of events) {
    if ("error" in event) throw event.error;
    if (firstAt === undefined) yield prompt.accepted;
    firstAt ??= performance.now();
    yield event;
    if (event.type !== "finished" || --left > 0) continue;
    const stats = { ...NO_STATS, prefillMs: firstAt - startedAt, decodeMs: performance.now() - firstAt };
    yield { type: "done", stats, promptTokens };
    return;
  }
}
