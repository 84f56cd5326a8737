import { pipeline } from "node:stream/promises";
import { Argument, Option } from "commander";
import { Client, api } from "../client.js";
import { command, urlOption } from "../options.js";
import { requireNewFile, saveAnswer } from "../output-file.js";

interface ExportOptions {
  url: string;
  out?: string;
  force?: boolean;
  format: "text" | "messages";
}

async function exportData(given: string | undefined, { url, out, force, format }: ExportOptions): Promise<void> {
  if (out !== undefined) requireNewFile(out, force);
  const what = given ?? (/\.jsonl$/i.test(out ?? "") ? "pairs" : "votes");
  const client = new Client(url);
  const response = await (what === "votes"
    ? client.request(api.v1.arena["votes.csv"].$get)
    : client.request(api.v1.arena["pairs.jsonl"].$get, { query: { format } }));
  if (out === undefined) return pipeline(response.body ?? [], process.stdout);
  await saveAnswer(response, out);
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
