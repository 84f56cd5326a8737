import { Client } from "../client.js";
import { follow, formatEntry, requireDeployed } from "../follow.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printJson } from "../terminal.js";
import type { LogEntry } from "../../server/sources/submissions/record.js";

async function logs(name: string, options: ClientOptions & { follow?: boolean }): Promise<void> {
  const client = new Client(options.url);
  const print = (entry: LogEntry): void => console.log(options.json ? JSON.stringify(entry) : formatEntry(entry));
  if (options.follow) {
    const info = await follow(client, name, { print });
    if (info.status === "failed") requireDeployed(info);
    return;
  }
  const { logs: entries } = await client.info(name);
  if (options.json) printJson(entries);
  else entries.forEach(print);
}

export const logsCommand = clientCommand("logs", "print a submission's log", "paddock logs -f openai-community-gpt2_v1")
  .argument("<submission>", "an id, or a repository's name")
  .option("-f, --follow", "keep printing until it is deployed or has failed; with --json, one entry a line")
  .action(logs);
