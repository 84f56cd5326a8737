import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { readJsonLines } from "../../src/protocol/ndjson.js";

/** The slowest parsers give up by themselves after 2 seconds. An input has at most 1 MB. */
export const LIMITS = { hangSeconds: 5, heapMb: 512, residentMb: 1024 };
/** With more, a run only finds the same fault again. */
const MAX_DEATHS = 5;
/** The status that Node exits with. */
const UNSETTLED_AWAIT = 13;

async function runChild({ heapMb, ...spec }) {
  const program = fileURLToPath(new URL("child.ts", import.meta.url));
  const child = spawn(
    process.execPath,
    [`--max-old-space-size=${heapMb}`, "--import=tsx", program, JSON.stringify({ ...spec, supervisor: process.pid })],
    { stdio: ["ignore", "ignore", "pipe", "pipe"] },
  );
  const [closed, errors, findings] = [once(child, "close"), text(child.stderr), []];
  let [totals, death] = [];
  for await (const report of readJsonLines(child.stdio[3])) {
    [totals, death] = [report.totals, death ?? report.death];
    if (report.finding) findings.push(report.finding);
  }
  const [[status, signal], output] = [await closed, await errors];
  if (status === 0) return { totals, findings };
  if (!existsSync(spec.inputPath)) throw new Error(`The target did not start: ${output}`);
  if (status === UNSETTLED_AWAIT) death = "hang: it waits for what nothing will do";
  death ??= /heap out of memory|heap limit/.test(output)
    ? `runaway memory: over ${heapMb} MB of heap`
    : `crash (${signal ?? status}): ${output.trim().slice(-600)}`;
  return { totals, findings: [...findings, { path: spec.inputPath, cause: death }], hasDied: true };
}

/** Fuzzes the target in `module` for `seconds` of its own CPU time. After a death it goes on with another seed. */
export async function supervise(module, { seconds, seed, folder, maxDeaths = MAX_DEATHS, ...limits }) {
  const name = basename(new URL(module).pathname, ".ts");
  const scratch = mkdtempSync(join(tmpdir(), "paddock-fuzz-"));
  const result = { name, inputs: 0, accepted: 0, seconds: 0, slowest: 0, peakBytes: 0, findings: [] };
  const paths = { scratch, inputPath: join(scratch, "input"), slowestPath: join(folder, `${name}-slowest`) };
  const cleanUp = () => rmSync(scratch, { recursive: true, force: true });
  process.once("exit", cleanUp);
  mkdirSync(folder, { recursive: true });
  try {
    for (let deaths = 0; deaths < maxDeaths && result.seconds < seconds; deaths++) {
      const spec = { ...LIMITS, ...limits, ...paths, module, seed: seed + 1000 * deaths };
      const { totals = {}, findings, hasDied } = await runChild({ ...spec, seconds: seconds - result.seconds });
      for (const key of ["inputs", "accepted", "seconds"]) result[key] += totals[key] ?? 0;
      for (const key of ["slowest", "peakBytes"]) result[key] = Math.max(result[key], totals[key] ?? 0);
      for (const { path, cause } of findings) {
        const file = readFileSync(path);
        const saved = join(folder, `${name}-${createHash("sha256").update(file).digest("hex").slice(0, 8)}`);
        writeFileSync(saved, file);
        result.findings.push({ path: saved, cause });
      }
      if (!hasDied) break;
    }
    return result;
  } finally {
    process.off("exit", cleanUp);
    cleanUp();
  }
}
