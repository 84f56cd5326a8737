import { setImmediate as yieldToRequests } from "node:timers/promises";

/** Reads a page at a time by key, so that the one connection is free in between. */
export async function* pages<Row extends { id: Key }, Key>(
  start: Key,
  after: (id: Key) => Promise<Row[]>,
): AsyncGenerator<Row[]> {
  for (let rows = await after(start); rows.length > 0; rows = await after((rows.at(-1) as Row).id)) {
    yield rows;
    await yieldToRequests();
  }
}
