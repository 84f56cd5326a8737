// Where a download or an archive may write. The user's own links are read through, and never written through.
import { realpath } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { PaddockError } from "../../../../errors/errors.js";
import { isBelow } from "../folder/paths.js";
import { CONFIG_FILE } from "../folder/scan.js";

/** Its end need not exist. */
function realOf(path: string): Promise<string> {
  return realpath(path).catch(async () =>
    dirname(path) === path ? path : join(await realOf(dirname(path)), basename(path)),
  );
}

/** A link at its very end does not count, since a rename or a removal acts on the link. */
export async function liesIn(folder: string, path: string): Promise<boolean> {
  return isBelow(await realOf(folder), join(await realOf(dirname(path)), basename(path)));
}

export async function requireTarget(folder: string, path: string): Promise<void> {
  const name = JSON.stringify(relative(folder, path).slice(0, 200));
  if (!(await liesIn(folder, path))) {
    throw new PaddockError(
      "forbidden",
      `${name} is behind a link that leads outside the models folder, and nothing is written there. Put the file there yourself.`,
    );
  }
  // It would skip the checks on a gallery's config, or pass for an install's record of what to delete.
  if (CONFIG_FILE.test(path) && (await realOf(dirname(path))) === (await realOf(folder))) {
    throw new PaddockError(
      "forbidden",
      `${name} would be read as a config, and is not taken as a plain file. Give it as the url to install from, or a filename in a subfolder.`,
    );
  }
}
