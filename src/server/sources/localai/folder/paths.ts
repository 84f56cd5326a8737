import { randomUUID } from "node:crypto";
import { mkdir, rename, rm, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve, sep } from "node:path";
import { PaddockError } from "../../../../errors/errors.js";

export function isBelow(folder: string, path: string): boolean {
  const inner = relative(folder, path);
  return inner !== "" && inner.split(sep)[0] !== ".." && !isAbsolute(inner);
}

/** The one rule for every path in a config, a gallery or an archive: it starts from the models folder, and stays in it. */
export function pathIn(folder: string, name: string): string {
  const path = resolve(folder, name.replaceAll("\\", "/"));
  if (isBelow(folder, path) && !name.includes("\0")) return path;
  throw new PaddockError(
    "invalid_request",
    `The path ${JSON.stringify(name.slice(0, 200))} leads outside the models folder. Move the file into that folder, or link to it from there.`,
  );
}

/** No reader sees half of it. */
export async function writeWhole(path: string, text: string): Promise<void> {
  const temporary = join(dirname(path), `.${randomUUID()}.partial`);
  await mkdir(dirname(path), { recursive: true });
  try {
    await writeFile(temporary, text, { flush: true });
    await rename(temporary, path);
  } finally {
    await rm(temporary, { force: true });
  }
}
