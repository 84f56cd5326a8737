import { readFileSync } from "node:fs";

/** A process that has just ended has no files under /proc, and nor has any process outside Linux. */
function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** The kernel's high-water mark of resident memory, so no peak between two looks is missed. */
export function peakMegabytes(pid: number | string): number | null {
  const kibibytes = /VmHWM:\s*(\d+)/.exec(readProc(pid, "status"))?.[1];
  return kibibytes ? Math.round((Number(kibibytes) * 1024) / 1e6) : null;
}

/** Of each of a server's children that runs this program, in the order that they started. */
export function childPeaks(server: number, program: "job" | "worker"): number[] {
  const children = readProc(server, `task/${server}/children`).split(" ");
  return children
    .filter((pid) => pid && readProc(pid, "cmdline").includes(`/${program}/main.js`))
    .flatMap((pid) => peakMegabytes(pid) ?? []);
}
