// Long work on the event loop, cut up so that requests get their turns.
import { setImmediate as yieldToRequests } from "node:timers/promises";

const SLICE_MS = 4;

/** The same items. Other work runs whenever they, and what is done with them, have taken a few milliseconds. */
export async function* inSlices<T>(items: Iterable<T> | AsyncIterable<T>): AsyncGenerator<T> {
  let end = performance.now() + SLICE_MS;
  for await (const item of items) {
    yield item;
    if (performance.now() < end) continue;
    await yieldToRequests();
    end = performance.now() + SLICE_MS;
  }
}

export async function mapInSlices<T, U>(items: Iterable<T>, map: (item: T) => U): Promise<U[]> {
  const results: U[] = [];
  for await (const item of inSlices(items)) results.push(map(item));
  return results;
}
