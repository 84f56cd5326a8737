import { resolve } from "node:path";
import { Option } from "commander";
import { validate } from "../../input/validation.js";
import type { KeyInfo } from "../../server/accounts/keys.js";
import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions, command, parseNumber } from "../options.js";
import { printJson, printTable } from "../terminal.js";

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
    keys.map(({ id, name, role, quota, created_at, revoked_at }) => [
      id,
      name,
      role,
      quota ?? "",
      created_at.slice(0, 10),
      revoked_at ? "revoked" : "",
    ]),
  );
}

async function revoke(id: string, { url, json }: ClientOptions): Promise<void> {
  const key = await new Client(url).json(api.v1.keys[":id"].$delete, { param: { id } });
  if (json) printJson(key);
  else console.log(`${key.name}'s key ${key.id} is revoked.`);
}

const EXAMPLE = "paddock keys create ops --role admin";

export const keysCommand = command("keys", "create, list and revoke API keys", EXAMPLE)
  .addCommand(
    clientCommand("create", "print a new key; after the first, every request needs one", EXAMPLE)
      .argument("<name>", "the account; keys with one name share their submissions")
      .addOption(
        new Option("--role <role>", "what it may do").choices(["admin", "developer", "user"]).makeOptionMandatory(),
      )
      .option("--quota <count>", "a developer's active submissions (default: 8)", parseNumber)
      .option("--data <folder>", "write to the data folder of a stopped server, which needs no key")
      .action(create),
  )
  .addCommand(clientCommand("list", "list the keys", "paddock keys list").action(list), { isDefault: true })
  .addCommand(
    clientCommand("revoke", "revoke a key", "paddock keys revoke 3f9c1a0b77de").argument("<id>").action(revoke),
  );
