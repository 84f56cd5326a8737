import { existsSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { conflict, PaddockError, rootCause } from "../errors/errors.js";

export function requireNewFile(path: string, force: boolean | undefined): void {
  if (force || !existsSync(path)) return;
  throw conflict(`${path} exists. Give --out another file name, or add --force.`);
}

/** The file appears only when it is whole. */
export async function saveAnswer({ body }: Response, path: string): Promise<void> {
  const partial = `${path}.${process.pid}.partial`;
  try {
    await writeFile(partial, body ?? []);
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    throw new PaddockError(
      "internal",
      `Could not write ${path} (${rootCause(error)}). Check the folder and the server, then try again.`,
    );
  }
}
