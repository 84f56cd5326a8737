import { isLoopback } from "../../server/http/access.js";
import type { NewInvite } from "../../server/accounts/routes.js";
import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions, command, expiresOption, parseCount } from "../options.js";
import { printJson, printTable } from "../terminal.js";

export async function createInvites(
  client: Client,
  count: number,
  hours?: number,
  models?: string[],
): Promise<NewInvite[]> {
  return (await client.json(api.v1.invites.$post, { json: { count, expires_in_hours: hours, models } })).data;
}

export function printInvites(invites: readonly NewInvite[]): void {
  const [first] = invites;
  if (!first) return;
  console.error(`Send each voter a link of their own. They work until ${new Date(first.expires_at).toLocaleString()}.`);
  for (const { url } of invites) console.log(url);
  if (isLoopback(new URL(first.url).hostname)) {
    console.error(
      `They work only on this machine. For others, create an admin key and run "paddock serve --address :8080".`,
    );
  }
}

async function create(options: ClientOptions & { count: number; expires?: number; model?: string[] }): Promise<void> {
  const invites = await createInvites(new Client(options.url), options.count, options.expires, options.model);
  (options.json ? printJson : printInvites)(invites);
}

async function list({ url, json }: ClientOptions): Promise<void> {
  const { data: invites } = await new Client(url).json(api.v1.invites.$get);
  if (json) return printJson(invites);
  if (invites.length === 0) return console.log(`There are no invites. Make some with "paddock invites create".`);
  printTable(
    ["ID", "STATE", "EXPIRES", "MODELS"],
    invites.map(({ id, state, expires_at, models }) => [id, state, expires_at, models?.join(", ") ?? "all"]),
  );
}

async function revoke(id: string, { url, json }: ClientOptions): Promise<void> {
  const invite = await new Client(url).json(api.v1.invites[":id"].$delete, { param: { id } });
  if (json) printJson(invite);
  else console.log(`${invite.id} is revoked. Its votes stay.`);
}

const EXAMPLE = "paddock invites create --count 3 --expires 2d";

export const invitesCommand = command("invites", "create, list and revoke links that let someone vote", EXAMPLE)
  .addCommand(
    clientCommand("create", "print a link for each voter", EXAMPLE)
      .option("--count <count>", "how many voters", parseCount, 1)
      .addOption(expiresOption())
      .option("--model <model...>", "draw their battles from these alone (default: all that are in the arena)")
      .action(create),
  )
  .addCommand(clientCommand("list", "list the invites", "paddock invites list").action(list), { isDefault: true })
  .addCommand(
    clientCommand("revoke", "revoke an invite", "paddock invites revoke guest-3f9c1a0b77de")
      .argument("<id>")
      .action(revoke),
  );
