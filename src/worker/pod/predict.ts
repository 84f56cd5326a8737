// KServe's V1 protocol, for programs that call a worker's service directly.
import { z } from "zod";
import { PaddockError } from "../../errors/errors.js";
import { boundedArray, integerIn, numberIn, validate } from "../../input/validation.js";
import { NEUTRAL } from "../engine/neutral-sampling.js";
import type { WorkerParts } from "../text/server.js";
import { prepareEmbedding, prepareGeneration, type PreparedRequest } from "../text/requests.js";

const instanceSchema = z.preprocess(
  (instance) => (typeof instance === "string" ? { text: instance } : instance),
  z.strictObject({
    text: z.string(),
    max_tokens: integerIn(1, 1e6).default(64),
    temperature: numberIn(0, 100).default(1),
    top_k: integerIn(0, 1e6).default(40),
    top_p: numberIn(0, 1).default(1),
    seed: z.int().optional(),
    stop: boundedArray(z.string().min(1).max(1000), 0, 64).default([]),
  }),
);
const predictSchema = z.object({ instances: boundedArray(instanceSchema, 1, 32) });

function outcomeOf(
  { engine }: WorkerParts,
  { request }: PreparedRequest,
  signal: AbortSignal,
): Promise<string | number[]> {
  return new Promise((resolve, reject) => {
    let text = "";
    const release = engine.run(request, (event) => {
      if (event.type === "text") text += event.text;
      else if (event.type === "vectors") resolve(event.vectors[0] as number[]);
      else if (event.type === "failed") reject(PaddockError.from(event.failure));
      else if (event.type === "done") resolve(text);
    });
    signal.addEventListener("abort", release);
  });
}

/** A language model continues each text, and any other gives its outputs for it. `signal` must abort in the end. */
export async function predict(parts: WorkerParts, body: unknown, signal: AbortSignal): Promise<object> {
  const { instances } = validate(predictSchema, body, "request");
  parts.engine.requireRoom();
  const prepared = instances.map(({ text, max_tokens, top_k, top_p, temperature, seed, stop }) =>
    parts.operations.includes("generate")
      ? prepareGeneration(parts.prompter, {
          input: { kind: "text", text },
          sampling: { ...NEUTRAL, temperature, top_k, top_p, seed },
          ...{ maxOutputTokens: max_tokens, stop, candidates: 1, priority: "request" },
        })
      : prepareEmbedding(parts.prompter, { texts: [text], refusesLong: true, priority: "request" }),
  );
  return { predictions: await Promise.all(prepared.map((each) => outcomeOf(parts, each, signal))) };
}
