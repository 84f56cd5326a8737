import { stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { parse } from "dotenv";
import { invalid } from "../../errors/errors.js";
import { readText } from "../../server/sources/localai/folder/yaml.js";
import { printNote } from "../terminal.js";
import { LOCALAI_OPTIONS, switchValue } from "./options.js";

type Variables = Record<string, string | undefined>;

const NAMES = ["ADDRESS", "THREADS", ...LOCALAI_OPTIONS.map(({ envVar }) => envVar as string)];
const SWITCHES = LOCALAI_OPTIONS.filter(({ optional }) => optional).map(({ envVar }) => envVar as string);
/** LocalAI takes 0 for "decide for me". */
const COUNTS = ["THREADS", "CONTEXT_SIZE", "MAX_ACTIVE_BACKENDS"];
/** Its variables that have only the prefixed name, and that paddock honours. */
const PREFIXED = ["LOCALAI_ALLOW_INSECURE_PUBLIC_BIND", "LOCALAI_LOG_LEVEL", "LOCALAI_BASE_URL"];

/** A .env file is often another program's too, so only these are taken from it. */
const isOurs = (name: string): boolean => NAMES.includes(name) || /^(LOCALAI|PADDOCK|HF|LLAMACPP)_/.test(name);

/** The first has the last word. */
const envFiles = (): string[] => [
  resolve(".env"),
  ...[".", homedir(), join(homedir(), ".config"), "/etc"].map((folder) => resolve(folder, "localai.env")),
];

export async function readEnvFile(path: string): Promise<Variables> {
  const text = await readText(path, path);
  const values = parse(text);
  for (const [index, line] of text.split("\n").entries()) {
    const [, name = ""] = /^\s*(?:export\s+|set\s+)?(\w+)/i.exec(line) ?? [];
    // A plain word in lower case, such as "address", is some other program's.
    const isMeant =
      isOurs(name) || (name.includes("_") && isOurs(name.toUpperCase()) && !(name.toUpperCase() in values));
    if (!isMeant || (isOurs(name) && name in values)) continue;
    printNote(`${path}, line ${index + 1}, has no effect. Write it as ${name.toUpperCase()}=value.`);
  }
  return Object.fromEntries(Object.entries(values).filter(([name]) => isOurs(name)));
}

/** Under their plain names. In one place, the prefixed name wins. */
export function plainNames(given: Variables): Variables {
  const plain = Object.fromEntries(Object.entries(given).filter(([name, value]) => isOurs(name) && value?.trim()));
  for (const name of NAMES) {
    const value = (plain[`LOCALAI_${name}`] ?? plain[name])?.trim();
    delete plain[`LOCALAI_${name}`];
    // Other programs give DEBUG a list of their modules.
    if (
      value === undefined ||
      (name === "DEBUG" && switchValue(value) === undefined) ||
      (COUNTS.includes(name) && value === "0")
    ) {
      delete plain[name];
    } else if (SWITCHES.includes(name) && switchValue(value) === undefined) {
      throw invalid(`${name} is ${JSON.stringify(value.slice(0, 40))}. Set it to true or false.`);
    } else plain[name] = value;
  }
  const level = plain.LOCALAI_LOG_LEVEL?.toLowerCase().replace("trace", "debug");
  return {
    ...(level && { PADDOCK_LOG_LEVEL: level }),
    ...(plain.LOCALAI_BASE_URL && { PADDOCK_PUBLIC_URL: plain.LOCALAI_BASE_URL }),
    ...plain,
  };
}

/** Lays the process's variables over those of LocalAI's env files. */
export async function adoptEnvironment(): Promise<void> {
  let variables = plainNames(process.env);
  for (const path of new Set(envFiles())) {
    // A Python environment is often a folder named .env.
    const own = (await stat(path).catch(() => undefined))?.isFile() ? plainNames(await readEnvFile(path)) : {};
    if (Object.keys(own).length > 0) printNote(`Read ${Object.keys(own).join(", ")} from ${path}`);
    // One that is set to nothing in the process stays so.
    variables = {
      ...Object.fromEntries(Object.entries(own).filter(([name]) => process.env[name] !== "")),
      ...variables,
    };
  }
  for (const name of NAMES) delete process.env[name];
  Object.assign(process.env, variables);
  const ignored = Object.keys(variables).filter(
    (name) => /^(LOCALAI|LLAMACPP)_/.test(name) && !PREFIXED.includes(name),
  );
  if (ignored.length > 0) printNote(`These variables have no effect: ${ignored.join(", ")}.`);
}
