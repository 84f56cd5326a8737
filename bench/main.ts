import { fileURLToPath } from "node:url";
import { Command } from "commander";
import { parseCount, sourceName } from "../src/cli/options.js";
import { printColumns, printJson } from "../src/cli/terminal.js";
import { toFailure } from "../src/common/errors.js";
import { benchmarkCoverage, benchmarkPairing, benchmarkRetirement } from "./arena.js";
import { benchmarkConsole } from "./console.js";
import { benchmarkRatings } from "./ratings.js";
import { benchmarkReplies } from "./reply.js";

function printReport(report: Record<string, object>): void {
  const show = (value: string | number | null): string =>
    String(typeof value === "number" ? Number(value.toFixed(3)) : (value ?? "not measured"));
  const words = (key: string): string => key.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);
  const line = (values: object): string =>
    Object.entries(values)
      .map(([key, value]) => `${words(key)} ${show(value as string | number | null)}`)
      .join(", ");
  printColumns(Object.entries(report).map(([title, values]) => [words(title), line(values)]));
}

const program = new Command("npm run bench --");

function benchmark<Options>(
  name: string,
  description: string,
  run: (options: Options) => Promise<Record<string, object>>,
): Command {
  return program
    .command(name)
    .description(description)
    .option("--json", "print only JSON on stdout")
    .action(async (options: Options & { json?: boolean }) =>
      (options.json ? printJson : printReport)(await run(options)),
    );
}

const simulation = (command: Command, runs: number): Command =>
  command
    .option("--runs <count>", "how many arenas to simulate", parseCount, runs)
    .option("--seed <count>", "names the random draws", parseCount, 1);

benchmark("reply", "time long chats, best of 4 by a reward model, through the HTTP API", benchmarkReplies)
  .option(
    "--chats <file>",
    "a CSV file with Synthetic-Persona-Chat's columns",
    fileURLToPath(new URL("chats.csv", import.meta.url)),
  )
  .option(
    "--model <model>",
    "a repository or a folder",
    (name) => sourceName(name),
    "HuggingFaceTB/SmolLM2-135M-Instruct",
  )
  .option("--reward <model>", "default: GPT-2 with a seeded head", (name) => sourceName(name))
  .option("--users <count>", "conversations at once", parseCount, 1)
  .option("--turns <count>", "timed turns in each conversation", parseCount, 10)
  .option("--rounds <count>", "each with new conversations", parseCount, 3);
benchmark("ratings", "time paddock rate and the leaderboard on many votes", benchmarkRatings)
  .option("--votes <count>", "", parseCount, 2_000_000)
  .option("--models <count>", "", parseCount, 200);
simulation(
  benchmark("retirement", "simulate how often equal and worse models are retired", benchmarkRetirement),
  200,
).option("--votes <count>", "the most votes in a run", parseCount, 1000);
simulation(benchmark("coverage", "simulate how often an interval holds the true rating", benchmarkCoverage), 200);
simulation(benchmark("pairing", "simulate the votes that adaptive pairing saves over uniform", benchmarkPairing), 30);

benchmark("console", "find the browser's longest task on a long board and a long log", benchmarkConsole)
  .option("--submissions <count>", "", parseCount, 5000)
  .option("--log-lines <count>", "", parseCount, 50_000);

await program.parseAsync().catch((error: unknown) => {
  console.error(toFailure(error).message);
  process.exitCode = 1;
});
