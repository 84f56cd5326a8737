import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printColumns, printJson } from "../terminal.js";

export const listCommand = clientCommand(
  "list",
  "list the submissions and their statuses",
  "paddock list --json",
).action(async ({ url, json }: ClientOptions) => {
  const statuses = Object.entries(await new Client(url).json(api.models["."].$get));
  if (json) printJson(statuses.map(([id, status]) => ({ submission_id: id, status })));
  else if (statuses.length > 0) printColumns([["SUBMISSION", "STATUS"], ...statuses]);
  else console.log(`There are no submissions. Add one with "paddock submit owner/name".`);
});
