import { createParser } from "eventsource-parser";
import { z } from "zod";
import type { BackendStart, UrlBackend } from "../../protocol/backends.js";
import type { GenerateRequest, TokenReport } from "../../protocol/worker.js";
import { THOUGHT_END, THOUGHT_START } from "../../reply/markers.js";
import type { Handlers } from "../operations-server.js";
import { CacheSeparator } from "./cache-separator.js";
import { biasMap, generate, samplingFields, type Writer } from "./generation.js";
import { HttpBackend, MAX_ANSWER_CHARS } from "./http-backend.js";
import { Pacer } from "./pacer.js";
import type { OutsidePrompt } from "./prompts.js";

/** A long prompt behind a queue, on a large model. */
const DEFAULT_TIMEOUT_MS = 300_000;
/** OpenAI's own limit. */
const MAX_STOP_WORDS = 4;
/** For a completion with no limit, which some servers would end after 16 tokens. */
const NO_LIMIT = null;

const logprob = z.object({ token: z.string(), logprob: z.number().nullable() });
const text = z.string().nullish();
const choiceSchema = z.object({
  text,
  delta: z.object({ content: text, reasoning_content: text, reasoning: text }).nullish(),
  finish_reason: text,
  logprobs: z
    .object({
      content: z.array(logprob.extend({ top_logprobs: z.array(logprob).nullish() })).nullish(),
      tokens: z.array(z.string()).nullish(),
      token_logprobs: z.array(z.number().nullable()).nullish(),
      top_logprobs: z.array(z.record(z.string(), z.number()).nullable()).nullish(),
    })
    .nullish(),
});
const usage = z.object({ prompt_tokens: z.int().optional(), completion_tokens: z.int().optional() }).nullish();
const chunkSchema = z.object({ choices: z.array(choiceSchema).nullish(), usage, error: z.unknown().optional() });
const embeddingsSchema = z.object({
  data: z.array(z.object({ index: z.int(), embedding: z.array(z.number()) })),
  usage,
});

/** From a chat's shape or a completion's. */
function reportsOf({ logprobs }: z.infer<typeof choiceSchema>, alternatives = 0): TokenReport[] {
  const older = logprobs?.tokens?.map((token, index) => ({
    token,
    logprob: logprobs.token_logprobs?.[index] ?? null,
    top_logprobs: Object.entries(logprobs.top_logprobs?.[index] ?? {}).map(([token, logprob]) => ({ token, logprob })),
  }));
  const report = ({ token, logprob: value }: z.infer<typeof logprob>): TokenReport["top"][number] => ({
    token,
    bytes: [...Buffer.from(token)],
    logprob: value ?? -9999,
  });
  return (logprobs?.content ?? older ?? []).map((each) => ({
    ...report(each),
    top: (each.top_logprobs ?? []).slice(0, alternatives).map(report),
  }));
}

function bodyOf(request: GenerateRequest, { accepted, messages, grammar }: OutsidePrompt): object {
  const { input, maxOutputTokens, logprobs, stop } = request;
  const { opening, templateOptions } = input.kind === "chat" ? input.conversation : {};
  // With 0, llama-server reports none at all.
  const alternatives = logprobs === undefined ? undefined : Math.max(1, logprobs);
  return {
    ...samplingFields(request.sampling, "openai"),
    logit_bias: biasMap(request.sampling),
    ...(messages
      ? {
          messages,
          max_tokens: maxOutputTokens,
          chat_template_kwargs: templateOptions,
          ...(alternatives && { logprobs: true, top_logprobs: alternatives }),
          ...(opening && { continue_final_message: true, add_generation_prompt: false }),
        }
      : { prompt: accepted.prompt, max_tokens: maxOutputTokens ?? NO_LIMIT, logprobs: alternatives }),
    ...(grammar && { grammar, structured_outputs: { grammar } }),
    stop: stop.slice(0, MAX_STOP_WORDS),
    ignore_eos: request.ignoreEos,
    stream: true,
    stream_options: { include_usage: true },
  };
}

/** An OpenAI-compatible server, such as vLLM or llama-server. */
export async function openAi({ backend, label }: BackendStart<UrlBackend>): Promise<Handlers> {
  const { model } = backend;
  const server = new HttpBackend({ ...backend, label, timeoutMs: backend.timeoutMs ?? DEFAULT_TIMEOUT_MS });
  await server.json(z.object({ data: z.array(z.unknown()) }), "/models");
  const [pacer, separator] = [new Pacer(), new CacheSeparator()];

  async function* chunks(path: string, body: object, signal: AbortSignal): AsyncGenerator<z.infer<typeof chunkSchema>> {
    const events: string[] = [];
    const parser = createParser({ onEvent: ({ data }) => events.push(data) });
    let unparsed = 0;
    for await (const piece of server.stream(path, body, signal)) {
      parser.feed(piece);
      unparsed = events.length > 0 ? 0 : unparsed + piece.length;
      if (unparsed > MAX_ANSWER_CHARS) throw server.failure("sent an event with no end. Check its URL.");
      for (const data of events.splice(0)) {
        if (data === "[DONE]") return;
        const chunk = server.parse(chunkSchema, data);
        if (chunk.error) {
          throw server.failure(`failed while it answered (${server.reasonIn(data)}). Send the request again.`);
        }
        yield chunk;
      }
    }
  }

  const write: Writer = async function* (request, prompt, seed, signal) {
    const path = prompt.messages ? "/chat/completions" : "/completions";
    let [isThinking, hasEnded] = [false, false];
    const [{ scope }, body] = [request, { ...bodyOf(request, prompt), model, seed }];
    const send = (): ReturnType<typeof chunks> =>
      separator.send(path, scope, (fields) => chunks(path, { ...body, ...fields }, signal));
    for await (const { choices, usage } of pacer.stream(scope, signal, send)) {
      const choice = choices?.[0] ?? {};
      // A thought that the server has taken out goes back in, to be read like any other model's.
      const thought = choice.delta?.reasoning_content ?? choice.delta?.reasoning ?? "";
      const content = choice.delta?.content ?? choice.text ?? "";
      const start = thought && !isThinking ? THOUGHT_START : "";
      const end: string = content && (thought || isThinking) ? THOUGHT_END : "";
      isThinking = !end && (isThinking || thought !== "");
      hasEnded ||= Boolean(choice.finish_reason);
      yield {
        bytes: Buffer.from(start + thought + end + content),
        tokens: reportsOf(choice, request.logprobs),
        reason: choice.finish_reason ? (choice.finish_reason === "length" ? "length" : "stop") : undefined,
        tokenCount: usage?.completion_tokens,
        promptTokens: usage?.prompt_tokens,
      };
    }
    if (!hasEnded) throw server.failure("ended its stream before the reply was finished. Send the request again.");
  };

  return {
    generate: (request, signal) => generate(write, label, request, signal),
    async *embed({ texts, scope }, signal) {
      async function* post(fields: object): AsyncGenerator<z.infer<typeof embeddingsSchema>> {
        const body = { model, input: texts, ...fields };
        yield await pacer.call(scope, signal, () => server.json(embeddingsSchema, "/embeddings", body, signal));
      }
      for await (const { data, usage } of separator.send("/embeddings", scope, post)) {
        yield { type: "accepted", prompt: "", promptTokens: usage?.prompt_tokens ?? 0 };
        yield {
          type: "vectors",
          vectors: data.toSorted((a, b) => a.index - b.index).map(({ embedding }) => embedding),
        };
      }
    },
  };
}
