import { existsSync } from "node:fs";
import { rename, rm, writeFile } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { Argument, Option } from "commander";
import { PaddockError, rootCause } from "../../common/errors.js";
import { Client } from "../client.js";
import { command, urlOption } from "../options.js";

interface ExportOptions {
  url: string;
  out?: string;
  force?: boolean;
  format: string;
}

async function exportData(given: string | undefined, { url, out, force, format }: ExportOptions): Promise<void> {
  if (out !== undefined && !force && existsSync(out)) {
    throw new PaddockError("conflict", `${out} exists. Choose another file, or add --force.`);
  }
  const what = given ?? (/\.jsonl$/i.test(out ?? "") ? "pairs" : "votes");
  const response = await new Client(url).request(
    `/v1/arena/${what === "votes" ? "votes.csv" : `pairs.jsonl?format=${format}`}`,
  );
  const body = response.body ?? [];
  if (out === undefined) return pipeline(body, process.stdout);
  const partial = `${out}.${process.pid}.partial`;
  try {
    await writeFile(partial, body);
    await rename(partial, out);
  } catch (error) {
    await rm(partial, { force: true });
    throw new PaddockError(
      "internal",
      `Could not write ${out} (${rootCause(error)}). Check the folder and the server, then try again.`,
    );
  }
  console.error(`Wrote the ${what} to ${out}`);
}

export const exportCommand = command(
  "export",
  "write the votes as CSV, or preference pairs as JSONL",
  "paddock export votes --out votes.csv",
  "paddock export pairs --out pairs.jsonl",
)
  .addArgument(new Argument("[what]", "default: pairs for a .jsonl file, else votes").choices(["votes", "pairs"]))
  .option("--out <file>", "default: stdout")
  .option("--force", "replace the file if it exists")
  .addOption(
    new Option("--format <format>", "a pair's three fields as text, or as lists of messages")
      .choices(["text", "messages"])
      .default("text"),
  )
  .addOption(urlOption())
  .action(exportData);
