import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { makePrivate } from "../../../../host/private.js";
import { withoutSecrets } from "../../../../input/secrets.js";
import { parseYaml, readText } from "./yaml.js";

/** With the copies that an install has set aside. */
const CONFIG_OR_COPY = /\.ya?ml(\.\d+\.replaced)?$/i;
const SECRET_DEPTH = 8;

async function holdsSecret(path: string): Promise<boolean> {
  const values = parseYaml(await readText(path, path), path).map(({ value }) => value);
  return !isDeepStrictEqual(withoutSecrets(values, SECRET_DEPTH), values);
}

/** Release 0.1.0 wrote configs with the umask's mode. The folder, and all else in it, may be shared, and stay as they are. */
export async function makeSecretConfigsPrivate(folder: string): Promise<void> {
  for (const name of await readdir(folder).catch(() => [])) {
    const path = join(folder, name);
    const found = CONFIG_OR_COPY.test(name) ? await lstat(path).catch(() => undefined) : undefined;
    if (found?.isFile() && found.mode & 0o077 && (await holdsSecret(path).catch(() => false))) await makePrivate(path);
  }
}
