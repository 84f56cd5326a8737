import { resolve } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { invalid } from "../../errors/errors.js";
import { validate } from "../../input/validation.js";
import { GUEST_PREFIX } from "../../server/accounts/caller.js";
import type { KeyInfo } from "../../server/accounts/keys.js";
import { RATE_NAMES, type RateLimits, type RateName, RATES } from "../../server/accounts/rates.js";
import type { KeyUsage, UsageCounts } from "../../server/accounts/usage.js";
import { api, Client } from "../client.js";
import { type ClientOptions, command, parseNumber, subcommand } from "../options.js";
import { printJson, printResult, printTable } from "../terminal.js";

/** Commander turns a null from a parser into an empty string. */
type LimitOptions = Record<"requestsPerMinute" | "tokensPerMinute" | "tokensPerDay", number | "none" | undefined>;

const flagOf = (name: RateName): string => `--${name.replaceAll("_", "-")}`;

function parseLimit(text: string): number | "none" {
  if (text === "none") return text;
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number of at least 1, or "none" for no limit.');
}

function withLimitOptions(command: Command): Command {
  for (const name of RATE_NAMES) {
    const { unit, period } = RATES[name];
    command.option(`${flagOf(name)} <count>`, `the most ${unit} that it may use in a ${period}, or none`, parseLimit);
  }
  return command;
}

function limitsIn({ requestsPerMinute, tokensPerMinute, tokensPerDay }: LimitOptions): Partial<RateLimits> {
  const valueOf = (given: number | "none" | undefined): number | null | undefined => (given === "none" ? null : given);
  return {
    requests_per_minute: valueOf(requestsPerMinute),
    tokens_per_minute: valueOf(tokensPerMinute),
    tokens_per_day: valueOf(tokensPerDay),
  };
}

const describeLimits = (limits: RateLimits): string =>
  RATE_NAMES.flatMap((name) => (limits[name] ? `${limits[name]} ${RATES[name].unit}/${RATES[name].period}` : [])).join(
    ", ",
  );

async function createInFolder(folder: string, request: object): Promise<KeyInfo & { key: string }> {
  // Imported here, so that the other commands start without them.
  const [{ openDatabase }, { Keys, newKeySchema }] = await Promise.all([
    import("../../server/db/open.js"),
    import("../../server/accounts/keys.js"),
  ]);
  const wanted = validate(newKeySchema, request, "key");
  const database = await openDatabase(resolve(folder));
  return new Keys(database.db).create(wanted).finally(() => database.close());
}

async function create(
  name: string,
  options: ClientOptions & LimitOptions & { role: string; quota?: number; data?: string },
): Promise<void> {
  const request = { name, role: options.role, quota: options.quota, ...limitsIn(options) };
  const created = await (options.data === undefined
    ? new Client(options.url).json(api.v1.keys.$post, { json: request })
    : createInFolder(options.data, request));
  if (options.json) return printJson(created);
  console.error(
    `This is the ${created.role} key for ${created.name}. It is shown only now. The paddock command reads it from PADDOCK_KEY.`,
  );
  console.log(created.key);
}

const USAGE_HEADINGS = ["REQUESTS", "PROMPT", "CACHED", "COMPLETION"];
const usageCells = (...parts: UsageCounts[]): number[] =>
  (["requests", "prompt_tokens", "cached_tokens", "completion_tokens"] as const).map((name) =>
    parts.reduce((sum, part) => sum + part[name], 0),
  );

async function list({ url, json }: ClientOptions): Promise<void> {
  const client = new Client(url);
  const { data: keys } = await client.json(api.v1.keys.$get);
  if (json) return printJson(keys);
  if (keys.length === 0) console.log("There are no keys, so every caller on this machine is an admin.");
  else {
    printTable(
      ["ID", "NAME", "ROLE", "QUOTA", "CREATED", ...USAGE_HEADINGS, "LIMITS", ""],
      keys.map((key) => [
        key.id,
        key.name,
        key.role,
        key.quota,
        key.created_at.slice(0, 10),
        ...usageCells(key.usage),
        describeLimits(key),
        key.revoked_at && "revoked",
      ]),
    );
  }
  const listed = new Set(keys.map(({ id }) => id));
  const others = (await client.json(api.v1.usage.$get)).data.filter(({ key_id }) => !listed.has(key_id));
  if (others.length === 0) return;
  const nameOf = ({ key_id }: KeyUsage): string => (key_id.startsWith(GUEST_PREFIX) ? "invites" : key_id);
  console.log();
  printTable(
    ["OTHER CALLERS", ...USAGE_HEADINGS],
    [...new Set(others.map(nameOf))].map((name) => [
      name,
      ...usageCells(...others.filter((each) => nameOf(each) === name)),
    ]),
  );
}

async function limit(id: string, options: ClientOptions & LimitOptions): Promise<void> {
  const json = limitsIn(options);
  if (Object.values(json).every((value) => value === undefined)) {
    throw invalid(`No limit was given. Give one or more of ${RATE_NAMES.map(flagOf).join(", ")}.`);
  }
  const key = await new Client(options.url).json(api.v1.keys[":id"].$patch, { param: { id }, json });
  const limits = describeLimits(key);
  printResult(options, key, `${key.name}'s key ${key.id} ${limits ? `is limited to ${limits}` : "has no limits"}.`);
}

async function revoke(id: string, options: ClientOptions): Promise<void> {
  const key = await new Client(options.url).json(api.v1.keys[":id"].$delete, { param: { id } });
  printResult(options, key, `${key.name}'s key ${key.id} is revoked, and its running requests are stopped.`);
}

export const keysCommand = command(
  "keys",
  "create, list, limit and revoke API keys",
  "paddock keys create ops --role admin",
);
withLimitOptions(
  subcommand(keysCommand, "create", "print a new key; after the first, every request needs one", "ops --role admin"),
)
  .argument("<name>", "the account; keys with one name share their submissions")
  .addOption(
    new Option("--role <role>", "what it may do").choices(["admin", "developer", "user"]).makeOptionMandatory(),
  )
  .option("--quota <count>", "a developer's active submissions (default: 8)", parseNumber)
  .option("--data <folder>", "write to the data folder of a stopped server, which needs no key")
  .action(create);
subcommand(keysCommand, "list", "list the keys, with their limits and usage").action(list);
withLimitOptions(subcommand(keysCommand, "limit", "change a key's limits", "3f9c1a0b77de --tokens-per-day 1000000"))
  .argument("<id>")
  .action(limit);
subcommand(keysCommand, "revoke", "revoke a key", "3f9c1a0b77de").argument("<id>").action(revoke);
