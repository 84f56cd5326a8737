// The drills look into /proc, so they run on Linux.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { randomLcg } from "d3-random";
import { readProc } from "../../bench/processes.js";
import { fixture, variant, withConfig } from "../support/fixtures.js";

const IS_FULL = process.env.DRILL === "full";

/** The first in `npm run drill`, and the second in its short form. */
export const sized = (full, short) => (IS_FULL ? full : short);

export const random = randomLcg(Number(process.env.DRILL_SEED ?? 1));
export const oneOf = (items) => items[Math.floor(random() * items.length)];

/** Times and memory are shown, and never asserted: they belong to the machine. */
export const report = (title, figures) => process.stdout.write(`\n${title}: ${JSON.stringify(figures, null, 2)}\n`);

export const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}

export const megabytesOf = (pid, field = "VmRSS") =>
  Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readProc(pid, "status"))?.[1] ?? 0) / 1000;

export function openFilesOf(pid) {
  try {
    return readdirSync(`/proc/${pid}/fd`).length;
  } catch {
    return 0;
  }
}

/** Every process that inherited this temporary folder, whoever its parent is by now. */
export const processesUnder = (tmpdir) =>
  readdirSync("/proc")
    .filter((pid) => /^\d+$/.test(pid) && readProc(pid, "environ").includes(`TMPDIR=${tmpdir}\0`))
    .map(Number);

export const filesIn = (folder) =>
  readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());

/** The tiny GPT-2 with a config of its own, so that it needs its own download, build and worker. */
export const distinctModel = (mark) => variant("tiny-gpt2", withConfig({ mark }));

export const LLAMA = fixture("tiny-llama");
export const HELLO = [{ role: "user", content: "Hello" }];
