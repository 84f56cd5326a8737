import koffi from "koffi";
import { POOLING } from "../../checkpoint/gguf-types.js";
import { PaddockError } from "../../errors/errors.js";
import { llama, type Pointer } from "./api.js";
import { takeNativeErrors } from "./backend.js";
import type { Model } from "./model.js";
import type { PairInput } from "./segments.js";

/** Runs a model such as BERT, which reads a whole text at once and pools it into one vector. */
export class Encoder {
  private readonly pointer: Pointer;
  private readonly width: number;

  constructor(
    model: Model,
    private readonly maxTokens: number,
    threads: number,
    private readonly pairInput?: PairInput,
  ) {
    const pointer = llama.contextInit(model.pointer, {
      ...llama.contextDefaults(),
      n_ctx: maxTokens,
      n_batch: maxTokens,
      n_ubatch: maxTokens,
      n_threads: threads,
      n_threads_batch: threads,
      embeddings: true,
      no_perf: true,
    });
    if (!pointer) {
      throw new PaddockError(
        "out_of_memory",
        `libllama cannot allocate an encoder of ${maxTokens} tokens: ${takeNativeErrors()}. Free some memory.`,
      );
    }
    this.pointer = pointer;
    model.applyAdapters(pointer);
    const isRanked = Number(model.ownMetadata("pooling_type")) === POOLING.rank;
    this.width = isRanked ? llama.modelLabels(model.pointer) : model.hiddenSize;
  }

  /** The pooled vector, which is the logits when the engine computes the classifier. */
  encode(tokens: readonly number[]): Float32Array {
    // libllama aborts on more.
    if (tokens.length > this.maxTokens) {
      throw new PaddockError(
        "context_length_exceeded",
        `The text has ${tokens.length} tokens, and the model reads ${this.maxTokens}. Shorten it.`,
      );
    }
    const embd = this.pairInput?.(tokens) ?? null;
    const unset = { pos: null, n_seq_id: null, seq_id: null, logits: null };
    const status = llama.encode(this.pointer, {
      ...unset,
      n_tokens: tokens.length,
      embd,
      token: embd ? null : Int32Array.from(tokens),
    });
    const pooled = status === 0 ? llama.pooled(this.pointer, 0) : null;
    if (!pooled) {
      throw new PaddockError(
        "worker_failed",
        `libllama failed a text with status ${status}: ${takeNativeErrors()}. Try again.`,
      );
    }
    return new Float32Array(koffi.view(pooled, 4 * this.width)).slice();
  }

  free(): void {
    llama.contextFree(this.pointer);
  }
}
