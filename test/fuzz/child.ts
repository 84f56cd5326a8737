// The fuzzed process. Each input is on disk before it runs, so that the supervisor has the one that was fatal.
import { ftruncateSync, openSync, writeFileSync, writeSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import { Inputs, outcomeOf, toFile } from "./inputs.js";
import { ACCEPTED, cpuSeconds, INPUT_START, INPUTS, inputSeconds, newTally, report, SLOWEST, START } from "./tally.js";

const { module, seed, seconds, scratch, inputPath, slowestPath, ...limits } = JSON.parse(process.argv[2]);
const target = await import(module);
// So that a target's own files go too, however it ends.
process.env.TMPDIR = scratch;
const [inputs, tally, inputFile, faults] = [new Inputs(target, seed), newTally(), openSync(inputPath, "w"), new Set()];

tally[START] = cpuSeconds();
new Worker(new URL("watchdog.js", import.meta.url), { workerData: { tally, ...limits }, execArgv: [] }).unref();

while (cpuSeconds() - tally[START] < seconds) {
  const input = inputs.next();
  const file = toFile(input);
  ftruncateSync(inputFile, writeSync(inputFile, file, 0, file.length, 0));
  tally[INPUTS]++;
  tally[INPUT_START] = cpuSeconds();
  const outcome = await outcomeOf(target, input);
  const taken = inputSeconds(tally);
  tally[INPUT_START] = 0;
  if (taken > tally[SLOWEST]) {
    tally[SLOWEST] = taken;
    writeFileSync(slowestPath, file);
  }
  if (!outcome.refusal && !outcome.fault) tally[ACCEPTED]++;
  const place = outcome.fault && (/^ +at .*\.ts:.*/m.exec(outcome.fault)?.[0] ?? outcome.fault.slice(0, 100));
  if (place && !faults.has(place)) {
    faults.add(place);
    const path = `${inputPath}.${faults.size}`;
    writeFileSync(path, file);
    report(tally, { finding: { path, cause: `${outcome.fault.split("\n")[0].slice(0, 200)} ${place.trim()}` } });
  }
  inputs.learn(input, outcome);
  // Node frees a failed zlib stream only on a later tick.
  await setImmediate();
}
report(tally);
process.exit(0);
