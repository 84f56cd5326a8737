import { resolve } from "node:path";
import { Option } from "commander";
import { validate } from "../../input/validation.js";
import type { KeyInfo } from "../../server/accounts/keys.js";
import { api, Client } from "../client.js";
import { type ClientOptions, command, parseNumber, subcommand } from "../options.js";
import { printJson, printResult, printTable } from "../terminal.js";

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
  options: ClientOptions & { role: string; quota?: number; data?: string },
): Promise<void> {
  const request = { name, role: options.role, quota: options.quota };
  const created = await (options.data === undefined
    ? new Client(options.url).json(api.v1.keys.$post, { json: request })
    : createInFolder(options.data, request));
  if (options.json) return printJson(created);
  console.error(
    `This is the ${created.role} key for ${created.name}. It is shown only now. The paddock command reads it from PADDOCK_KEY.`,
  );
  console.log(created.key);
}

async function list({ url, json }: ClientOptions): Promise<void> {
  const { data: keys } = await new Client(url).json(api.v1.keys.$get);
  if (json) return printJson(keys);
  if (keys.length === 0) return console.log("There are no keys, so every caller on this machine is an admin.");
  printTable(
    ["ID", "NAME", "ROLE", "QUOTA", "CREATED", ""],
    keys.map((key) => [
      key.id,
      key.name,
      key.role,
      key.quota,
      key.created_at.slice(0, 10),
      key.revoked_at && "revoked",
    ]),
  );
}

async function revoke(id: string, options: ClientOptions): Promise<void> {
  const key = await new Client(options.url).json(api.v1.keys[":id"].$delete, { param: { id } });
  printResult(options, key, `${key.name}'s key ${key.id} is revoked.`);
}

export const keysCommand = command("keys", "create, list and revoke API keys", "paddock keys create ops --role admin");
subcommand(keysCommand, "create", "print a new key; after the first, every request needs one", "ops --role admin")
  .argument("<name>", "the account; keys with one name share their submissions")
  .addOption(
    new Option("--role <role>", "what it may do").choices(["admin", "developer", "user"]).makeOptionMandatory(),
  )
  .option("--quota <count>", "a developer's active submissions (default: 8)", parseNumber)
  .option("--data <folder>", "write to the data folder of a stopped server, which needs no key")
  .action(create);
subcommand(keysCommand, "list", "list the keys").action(list);
subcommand(keysCommand, "revoke", "revoke a key", "3f9c1a0b77de").argument("<id>").action(revoke);
