import { setImmediate as yieldToRequests } from "node:timers/promises";
import { inSlices } from "../../host/slices.js";

const IDS_AT_ONCE = 200;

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

/** Reads the records of many ids a few at a time, and lets requests run in between. */
export async function readInPages<Item>(
  ids: readonly string[],
  read: (ids: string[]) => Promise<Item[]>,
): Promise<Item[]> {
  const starts = Array.from({ length: Math.ceil(ids.length / IDS_AT_ONCE) }, (_, page) => page * IDS_AT_ONCE);
  const items: Item[] = [];
  for await (const start of inSlices(starts)) items.push(...(await read(ids.slice(start, start + IDS_AT_ONCE))));
  return items;
}
