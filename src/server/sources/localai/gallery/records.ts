// What each install wrote, kept beside it under LocalAI's own file name, so that either program can remove the other's.
import { readdir, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { stringify } from "yaml";
import { z } from "zod";
import { pathIn, writeWhole } from "../folder/paths.js";
import { parseYaml, readText } from "../folder/yaml.js";
import { configFileOf } from "./plan.js";
import { liesIn } from "./targets.js";

const PREFIX = "._gallery_";

const recordSchema = z.object({
  /** A digest of the request, once all of it is done. */
  request: z.string().optional(),
  files: z.array(z.object({ filename: z.string() })).nullish(),
});

export interface InstallRecord {
  configFile: string;
  request?: string;
  paths: string[];
}

/** One that cannot be read claims no files. */
export async function readRecords(folder: string): Promise<InstallRecord[]> {
  const read = async (name: string): Promise<InstallRecord> => {
    const { request, files } = recordSchema.parse(parseYaml(await readText(join(folder, name), name), name)[0]?.value);
    const paths = (files ?? []).map(({ filename }) => pathIn(folder, filename));
    return { configFile: name.slice(PREFIX.length), request, paths };
  };
  const names = (await readdir(folder).catch(() => [])).filter((name) => name.startsWith(PREFIX));
  return (await Promise.allSettled(names.map(read))).flatMap((result) =>
    result.status === "fulfilled" ? [result.value] : [],
  );
}

export function writeRecord(folder: string, name: string, paths: Iterable<string>, request?: string): Promise<void> {
  const files = [...paths].map((path) => ({ filename: relative(folder, path).replaceAll(sep, "/") }));
  const path = join(folder, PREFIX + configFileOf(name));
  return files.length > 0 || request
    ? writeWhole(path, stringify({ name, request, files }))
    : rm(path, { force: true });
}

/** Deletes the config, and what its install wrote that is not among `kept`. */
export async function removeInstalled(folder: string, configFile: string, kept: ReadonlySet<string>): Promise<void> {
  const records = await readRecords(folder);
  const own = records.find((record) => record.configFile === configFile);
  const shared = new Set([...kept, ...records.flatMap((record) => (record === own ? [] : record.paths))]);
  await rm(join(folder, configFile), { force: true });
  for (const path of own?.paths.filter((each) => !shared.has(each)) ?? []) {
    if (!(await liesIn(folder, path))) continue;
    await rm(path, { force: true });
    // It fails at the first folder that still holds something.
    for (let parent = dirname(path); parent !== folder; parent = dirname(parent)) {
      await rmdir(parent).catch(() => undefined);
    }
  }
  await rm(join(folder, PREFIX + basename(configFile)), { force: true });
}
