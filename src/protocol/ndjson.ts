import type { Readable } from "node:stream";

export function jsonLine(value: unknown): string {
  return `${JSON.stringify(value)}\n`;
}

/**
 * Yields one value a line. A last line with no end, from a writer that died, is dropped.
 * Not `readline`: newer versions also split at U+2028, which JSON leaves unescaped.
 */
export async function* readJsonLines<T>(stream: Readable): AsyncGenerator<T, void> {
  let unfinished = "";
  for await (const chunk of stream.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = chunk.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line) as T;
  }
}
