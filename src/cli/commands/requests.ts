import { api, Client } from "../client.js";
import { type ClientOptions, command, subcommand } from "../options.js";
import { printJson, printResult, printTable } from "../terminal.js";

async function list({ url, json }: ClientOptions): Promise<void> {
  const { data: requests } = await new Client(url).json(api.v1.requests.$get);
  if (json) return printJson(requests);
  if (requests.length === 0) return console.log("No request is running.");
  printTable(
    ["ID", "ACCOUNT", "KEY", "ROUTE", "MODEL", "STARTED", "PROMPT", "COMPLETION"],
    requests.map((request) => [
      request.id,
      request.account,
      request.key_id,
      request.route,
      request.model,
      request.started_at,
      request.prompt_tokens,
      request.completion_tokens,
    ]),
  );
}

async function cancel(id: string, options: ClientOptions): Promise<void> {
  const request = await new Client(options.url).json(api.v1.requests[":id"].$delete, { param: { id } });
  printResult(options, request, `${request.account}'s request ${request.id} is cancelled.`);
}

export const requestsCommand = command("requests", "list and cancel running requests", "paddock requests list");
subcommand(requestsCommand, "list", "list every account's, background responses too").action(list);
subcommand(requestsCommand, "cancel", "stop one", "req_5d41402abc4b2a76").argument("<id>").action(cancel);
