import { existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { PaddockError } from "../../errors/errors.js";
import type { JobInfo } from "../../server/dialects/localai/galleries.js";
import { Client, api } from "../client.js";
import { clientCommand, type ClientOptions, command } from "../options.js";
import { printable, printJson, printTable, ProgressLine } from "../terminal.js";

const POLL_MS = 200;

async function runJob(
  { url, json }: ClientOptions,
  verb: string,
  start: (client: Client) => Promise<{ uuid: string }>,
): Promise<void> {
  const [client, line] = [new Client(url), new ProgressLine()];
  const { uuid } = await start(client);
  let job: JobInfo;
  let hasSaid = false;
  try {
    while (!(job = await client.json(api.models.jobs[":uuid"].$get, { param: { uuid } })).processed) {
      if (job.total_bytes > 0) {
        line.showCount(job.progress, 100, printable(`${job.file_name}: ${job.downloaded_size} of ${job.file_size}`));
      }
      if (!hasSaid && /\.yaml$/.test(job.file_name)) {
        console.error("Fetching and converting the weights. It goes on if you leave.");
        hasSaid = true;
      }
      await delay(POLL_MS);
    }
  } finally {
    line.clear();
  }
  if (job.error !== null) throw new PaddockError("download_failed", job.error);
  if (json) printJson(job);
  else console.log(printable(`${verb} ${job.gallery_element_name}`));
}

async function listAvailable(search: string, { url, json }: ClientOptions): Promise<void> {
  const entries = (await new Client(url).json(api.models.available.$get)).filter(({ name }) =>
    name.toLowerCase().includes(search),
  );
  if (json) return printJson(entries);
  printTable(
    ["MODEL", "INSTALLED", "TAGS"],
    entries.map(({ name, gallery, installed, tags }) => [
      `${gallery.name}@${name}`,
      installed ? "yes" : "",
      [tags].flat().slice(0, 6).join(", "),
    ]),
  );
}

async function listOwn(search: string, { url, json }: ClientOptions): Promise<void> {
  const { path, data } = await new Client(url).json(api.v1.folder.$get);
  const models = data.filter(({ name }) => name.toLowerCase().includes(search));
  if (json) return printJson(models);
  if (models.length === 0) {
    return console.log(
      printable(`${path} has no such models. "paddock models list --available" shows the galleries'.`),
    );
  }
  printTable(
    ["MODEL", "STATE", "FILE"],
    models.map(({ name, state, file }) => [name, state, file]),
  );
  for (const { name, problem, notes } of models) {
    for (const text of problem ? [problem] : notes) console.log(printable(`\n${name}: ${text}`));
  }
}

export const modelsCommand = command(
  "models",
  "list, install and remove the models of the models folder",
  "paddock models list",
)
  .addCommand(
    clientCommand(
      "list",
      "list the folder's models, and what is wrong with any",
      "paddock models list --available qwen",
    )
      .argument("[text]", "only those whose name holds it", "")
      .option("--available", "list the galleries' models instead")
      .action((search: string, options: ClientOptions & { available?: boolean }) =>
        (options.available ? listAvailable : listOwn)(search.toLowerCase(), options),
      ),
  )
  .addCommand(
    clientCommand(
      "install",
      "download a model, and write its config",
      "paddock models install sentence-transformers/all-MiniLM-L6-v2 --name embedder",
    )
      .argument("<model>", "a gallery's model, a repository, a Piper voice, or the path or URI of a GGUF or YAML file")
      .option("--name <name>", "the name that it answers to")
      .action((model: string, options: ClientOptions & { name?: string }) => {
        const id = /\.(gguf|ya?ml)$/i.test(model) && existsSync(model) ? pathToFileURL(model).href : model;
        return runJob(options, "Installed", (client) =>
          client.json(api.models.apply.$post, { json: { id, name: options.name } }),
        );
      }),
  )
  .addCommand(
    clientCommand(
      "remove",
      "delete a model's config, and the files that its install brought",
      "paddock models remove embedder",
    )
      .argument("<name>")
      .action((name: string, options: ClientOptions) =>
        runJob(options, "Removed", (client) => client.json(api.models.delete[":name{.+}"].$post, { param: { name } })),
      ),
  );
