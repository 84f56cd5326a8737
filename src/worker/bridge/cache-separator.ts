import pLimit from "p-limit";
import { PaddockError } from "../../errors/errors.js";
import type { Scope } from "../../protocol/scope.js";

/** A strict server refuses one that it does not know. */
const FIELDS = ["cache_salt", "prompt_cache_key", "cache_prompt"] as const;
type Fields = readonly (typeof FIELDS)[number][];

/** It stands in for a user's text. OpenAI refuses a JSON format unless the prompt has that word. */
export const PROBE_TEXT = "Say hello in JSON.";

const isRefusal = (error: unknown): boolean =>
  error instanceof PaddockError && ["invalid_request", "context_length_exceeded"].includes(error.code);

/** A field is left out only if the server refuses it, answers without it, and then refuses it again. */
async function fieldsTaken(probe: (names: Fields) => Promise<void>): Promise<Fields> {
  const takes = (names: Fields): Promise<boolean> =>
    probe(names).then(
      () => true,
      (error: unknown) => (isRefusal(error) ? false : Promise.reject(error as Error)),
    );
  if (await takes(FIELDS)) return FIELDS;
  let taken: Fields = [];
  for (const name of FIELDS) {
    const more = [...taken, name];
    if ((await takes(more)) || (await probe(taken).then(() => takes(more)))) taken = more;
  }
  return taken;
}

/**
 * Keeps accounts apart in a server's own prefix cache. vLLM reads `cache_salt`, and OpenAI `prompt_cache_key`.
 * llama-server's cache cannot be divided, so `cache_prompt` turns it off.
 */
export class CacheSeparator {
  /** What each path is known to take. */
  private readonly taken = new Map<string, Fields>();
  private readonly oneAtATime = pLimit(1);

  /** For a probe, `post` sends `PROBE_TEXT`, so no user's text goes without a field that the server would take. */
  async *send<Piece>(
    path: string,
    { salt, isSole = false }: Scope,
    post: (fields: object, isProbe: boolean) => AsyncIterable<Piece>,
  ): AsyncGenerator<Piece, void> {
    const values = { cache_salt: salt, prompt_cache_key: salt, cache_prompt: isSole };
    const ask = (names: Fields, isProbe = false): AsyncIterable<Piece> =>
      post(Object.fromEntries(names.map((name) => [name, values[name]])), isProbe);
    async function probe(names: Fields): Promise<void> {
      const pieces = ask(names, true)[Symbol.asyncIterator]();
      await pieces.next();
      await pieces.return?.();
    }

    const known = this.taken.get(path);
    if (known) {
      yield* ask(known);
      return;
    }
    let hasAnswered = false;
    try {
      for await (const piece of ask(FIELDS)) {
        hasAnswered = true;
        this.taken.set(path, FIELDS);
        yield piece;
      }
    } catch (error) {
      if (hasAnswered || !isRefusal(error)) throw error;
      const names = await this.oneAtATime(async () => {
        const found = this.taken.get(path) ?? (await fieldsTaken(probe));
        this.taken.set(path, found);
        return found;
      });
      if (names.length === FIELDS.length) throw error;
      yield* ask(names);
    }
  }
}
