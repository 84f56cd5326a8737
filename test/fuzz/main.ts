import { readFileSync } from "node:fs";
import { Argument, Command, InvalidArgumentError } from "commander";
import pLimit from "p-limit";
import { fromFile, outcomeOf } from "./inputs.js";
import { supervise } from "./supervise.js";
import { TARGETS } from "./targets.js";

const numberThat = (rule, isValid) => (text) => {
  if (isValid(Number(text))) return Number(text);
  throw new InvalidArgumentError(`It must be ${rule}.`);
};
const positive = numberThat("above 0", (value) => value > 0);
const whole = numberThat("a whole number above 0", (value) => Number.isInteger(value) && value > 0);

function describe({ name, inputs, accepted, seconds, slowest, peakBytes, findings }) {
  const figures = [
    `${inputs} inputs in ${seconds.toFixed(0)} CPU s`,
    `${((100 * accepted) / inputs).toFixed(0)}% accepted`,
    `slowest ${(1000 * slowest).toFixed(0)} ms`,
    `peak ${(peakBytes / 2 ** 20).toFixed(0)} MB`,
    `${findings.length} findings`,
  ];
  return [`${name}: ${figures.join(", ")}`, ...findings.map(({ path, cause }) => `  ${path}: ${cause}`)].join("\n");
}

async function replay(name, path) {
  const { refusal, fault } = await outcomeOf(await import(TARGETS.get(name)), fromFile(readFileSync(path)));
  console.log(fault ?? (refusal ? `Refused: ${refusal}` : "Accepted."));
  return !fault;
}

async function fuzz(names, { minutes, seed, jobs, findings: folder }) {
  // An exit removes the scratch folders, and each child then ends itself.
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
  const results = await pLimit(jobs).map(names, async (name) => {
    const result = await supervise(TARGETS.get(name), { seconds: 60 * minutes, seed, folder });
    console.log(describe(result));
    return result;
  });
  return results.every(({ findings }) => findings.length === 0);
}

await new Command("npm run fuzz --")
  .description("Feeds mutated inputs to paddock's parsers, and fails on a crash, a hang or runaway memory.")
  .addArgument(new Argument("[names...]", "the targets; all of them if none is named").choices([...TARGETS.keys()]))
  .option("--minutes <n>", "CPU time for each target", positive, 1)
  .option("--seed <n>", "names the sequence of inputs", whole, 1)
  .option("--jobs <n>", "targets at a time", whole, 1)
  .option("--findings <folder>", "where failing inputs go, and each target's slowest", ".cache/fuzz")
  .option("--replay <file>", "runs one saved input through the named target, with no watchdog")
  .action(async (names, options, command) => {
    if (options.replay && names.length !== 1) command.error("error: --replay takes the name of one target");
    const isClean = options.replay
      ? await replay(names[0], options.replay)
      : await fuzz(names.length > 0 ? names : [...TARGETS.keys()], options);
    process.exitCode = isClean ? 0 : 1;
  })
  .parseAsync();
