import { Client } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printJson } from "../terminal.js";

async function forget(name: string, { url, json, voter }: ClientOptions & { voter?: boolean }): Promise<void> {
  const erased = await new Client(url).remove<{ erased_battles?: number; erased_conversations?: number }>(
    voter ? "/v1/voters" : "/v1/users",
    name,
  );
  if (json) printJson(erased);
  else {
    console.log(
      voter
        ? `Battles erased: ${erased.erased_battles}. Their votes stay, with no text.`
        : `Conversations erased: ${erased.erased_conversations}.`,
    );
  }
}

export const forgetCommand = clientCommand(
  "forget",
  "erase what is stored of one of an app's users, or of a voter",
  "paddock forget user-1234",
)
  .argument("<user>", `as the app gave it in "user"`)
  .option("--voter", "it is a key's name or an invite's id")
  .action(forget);
