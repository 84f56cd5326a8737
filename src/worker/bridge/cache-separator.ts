import { PaddockError } from "../../errors/errors.js";
import type { Scope } from "../../protocol/scope.js";

/** What is sent of the fields, from all of them down to none. A strict server refuses one that it does not know. */
const CHOICES = [["cache_salt", "prompt_cache_key", "cache_prompt"], ["cache_salt"], ["prompt_cache_key"], []] as const;

const isRefusal = (error: unknown): boolean =>
  error instanceof PaddockError && ["invalid_request", "context_length_exceeded"].includes(error.code);

/**
 * Keeps accounts apart in a server's own prefix cache. vLLM reads `cache_salt`, and OpenAI `prompt_cache_key`.
 * llama-server's cache cannot be divided, so `cache_prompt` turns it off.
 */
export class CacheSeparator {
  /** The first choice that each path has answered. Only an answer settles it, so no bad request can turn a field off. */
  private readonly accepted = new Map<string, (typeof CHOICES)[number]>();

  async *send<Piece>(
    path: string,
    { salt, isSole = false }: Scope,
    post: (fields: object) => AsyncIterable<Piece>,
  ): AsyncGenerator<Piece> {
    const values = { cache_salt: salt, prompt_cache_key: salt, cache_prompt: isSole };
    let refusal: unknown;
    const known = this.accepted.get(path);
    for (const names of known ? [known] : CHOICES) {
      let hasAnswered = false;
      try {
        for await (const piece of post(Object.fromEntries(names.map((name) => [name, values[name]])))) {
          if (!this.accepted.has(path)) this.accepted.set(path, names);
          hasAnswered = true;
          yield piece;
        }
        return;
      } catch (error) {
        if (hasAnswered || !isRefusal(error)) throw error;
        refusal = error;
      }
    }
    throw refusal;
  }
}
