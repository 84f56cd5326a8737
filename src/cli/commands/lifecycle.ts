import { Client, api } from "../client.js";
import { follow, requireDeployed } from "../follow.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printJson } from "../terminal.js";

const ACTIONS = {
  deactivate: "stop serving a submission, and keep its files",
  redeploy: "serve an inactive submission again",
  teardown: "stop a submission, and delete the files that nothing else uses",
};

type Action = keyof typeof ACTIONS;

async function act(action: Action, name: string, { url, json }: ClientOptions): Promise<void> {
  const client = new Client(url);
  const { submission_id: id, logs } = await client.info(name);
  await client.request(api.models[":id"][action].$post, { param: { id } });
  const info = await follow(client, id, { skip: logs.length });
  if (json) printJson({ submission_id: id, status: info.status });
  if (action === "redeploy") requireDeployed(info);
  if (!json) console.log(`${id} is ${info.status}.`);
}

export const lifecycleCommands = Object.entries(ACTIONS).map(([action, description]) =>
  clientCommand(action, description, `paddock ${action} openai-community-gpt2_v1`)
    .argument("<submission>", "an id, or a repository's name")
    .action((name: string, options: ClientOptions) => act(action as Action, name, options)),
);
