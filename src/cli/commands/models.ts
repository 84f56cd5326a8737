import { existsSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { listSome, notFound, PaddockError } from "../../errors/errors.js";
import { api, Client } from "../client.js";
import { type ClientOptions, command, subcommand } from "../options.js";
import { printable, printJson, printLine, printResult, printTable, withProgress } from "../terminal.js";

const POLL_MS = 200;

async function followJob(options: ClientOptions, verb: string, { uuid }: { uuid: string }): Promise<void> {
  const client = new Client(options.url);
  const job = await withProgress(async (line) => {
    for (let hasSaid = false; ; await delay(POLL_MS)) {
      const job = await client.json(api.models.jobs[":uuid"].$get, { param: { uuid } });
      if (job.processed) return job;
      if (job.total_bytes > 0) {
        line.showCount(job.progress, 100, printable(`${job.file_name}: ${job.downloaded_size} of ${job.file_size}`));
      }
      if (hasSaid || !/\.yaml$/.test(job.file_name)) continue;
      console.error("Fetching and converting the weights. It goes on if you leave.");
      hasSaid = true;
    }
  });
  if (job.error !== null) throw new PaddockError("download_failed", job.error);
  printResult(options, job, `${verb} ${job.gallery_element_name}`);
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
    return printLine(`${path} has no such models. "paddock models list --available" shows the galleries'.`);
  }
  printTable(
    ["MODEL", "STATE", "FILE"],
    models.map(({ name, state, file }) => [name, state, file]),
  );
  for (const { name, problem, notes } of models) {
    for (const text of problem ? [problem] : notes) printLine(`\n${name}: ${text}`);
  }
}

async function install(model: string, options: ClientOptions & { name?: string }): Promise<void> {
  const id = /\.(gguf|ya?ml)$/i.test(model) && existsSync(model) ? pathToFileURL(model).href : model;
  const job = await new Client(options.url).json(api.models.apply.$post, { json: { id, name: options.name } });
  await followJob(options, "Installed", job);
}

async function remove(name: string, options: ClientOptions): Promise<void> {
  const job = await new Client(options.url).json(api.models.delete[":name{.+}"].$post, { param: { name } });
  await followJob(options, "Removed", job);
}

async function cancel(name: string, options: ClientOptions): Promise<void> {
  const client = new Client(options.url);
  const jobs = Object.entries(await client.json(api.models.jobs.$get)).filter(
    ([, job]) => !job.processed && !job.deletion,
  );
  const meant = jobs.filter(([uuid, job]) => uuid === name || job.gallery_element_name === name);
  if (meant.length === 0) {
    const running = jobs.map(([, job]) => job.gallery_element_name);
    throw notFound(
      `${name} is not being installed. ${running.length > 0 ? `Name one of ${listSome(running)}` : "Nothing is"}.`,
    );
  }
  for (const [uuid] of meant) {
    const job = await client.json(api.models.jobs[":uuid"].cancel.$post, { param: { uuid } });
    printResult(options, job, `Cancelled the install of ${job.gallery_element_name}`);
  }
}

export const modelsCommand = command(
  "models",
  "list, install and remove the models of the models folder",
  "paddock models list",
);
subcommand(modelsCommand, "list", "list the folder's models, and what is wrong with any", "--available qwen")
  .argument("[text]", "only those whose name holds it", "")
  .option("--available", "list the galleries' models instead")
  .action((search: string, options: ClientOptions & { available?: boolean }) =>
    (options.available ? listAvailable : listOwn)(search.toLowerCase(), options),
  );
subcommand(
  modelsCommand,
  "install",
  "download a model, and write its config",
  "sentence-transformers/all-MiniLM-L6-v2 --name embedder",
)
  .argument("<model>", "a gallery's model, a repository, a Piper voice, or the path or URI of a GGUF or YAML file")
  .option("--name <name>", "the name that it answers to")
  .action(install);
subcommand(modelsCommand, "cancel", "stop an install, and delete what it had downloaded", "embedder")
  .argument("<name>", "the model's name, or the job's id")
  .action(cancel);
subcommand(modelsCommand, "remove", "delete a model's config, and the files that its install brought", "embedder")
  .argument("<name>")
  .action(remove);
