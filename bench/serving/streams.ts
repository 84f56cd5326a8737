import { EventSourceParserStream } from "eventsource-parser/stream";
import { PARAMS } from "./workload.js";

export interface Streamed {
  seconds: number;
  /** When each piece of text came, on `performance.now()`'s clock. */
  arrivals: number[];
  usage: { prompt_tokens: number; completion_tokens: number };
}

/** One streamed completion of exactly `tokens` tokens, from any server that speaks OpenAI's API. */
export async function streamCompletion(url: string, fields: object, tokens: number): Promise<Streamed> {
  const sampling = { top_k: PARAMS.top_k, temperature: 1, ignore_eos: true, max_tokens: tokens };
  const body = { ...sampling, ...fields, stream: true, stream_options: { include_usage: true } };
  const startedAt = performance.now();
  const response = await fetch(`${url}/v1/completions`, { method: "POST", body: JSON.stringify(body) });
  if (!response.ok || !response.body) throw new Error(`${url} answered ${await response.text()}`);
  const arrivals: number[] = [];
  let usage: Streamed["usage"] | undefined;
  for await (const { data } of response.body
    .pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream())) {
    if (data === "[DONE]") continue;
    const chunk = JSON.parse(data) as { choices?: { text?: string }[]; usage?: Streamed["usage"] };
    if (chunk.choices?.[0]?.text) arrivals.push(performance.now());
    usage = chunk.usage ?? usage;
  }
  if (usage?.completion_tokens !== tokens) {
    throw new Error(`${url} wrote ${usage?.completion_tokens} of ${tokens} tokens`);
  }
  return { seconds: (performance.now() - startedAt) / 1000, arrivals, usage };
}
