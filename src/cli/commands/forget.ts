import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printJson } from "../terminal.js";

async function forget(name: string, { url, json, voter }: ClientOptions & { voter?: boolean }): Promise<void> {
  const client = new Client(url);
  const erased = await (voter
    ? client.json(api.v1.voters[":voter"].$delete, { param: { voter: name } })
    : client.json(api.v1.users[":user{.+}"].$delete, { param: { user: name } }));
  if (json) printJson(erased);
  else if ("erased_battles" in erased) {
    console.log(`Battles erased: ${erased.erased_battles}. Their votes stay, with no text.`);
  } else console.log(`Conversations erased: ${erased.erased_conversations}.`);
}

export const forgetCommand = clientCommand(
  "forget",
  "erase what is stored of one of an app's users, or of a voter",
  "paddock forget user-1234",
)
  .argument("<user>", `as the app gave it in "user"`)
  .option("--voter", "it is a key's name or an invite's id")
  .action(forget);
