// Installs and builds whatever is missing or out of date, so that a fresh clone needs one command.
// It prints to stderr only: the command that follows owns stdout.
import { spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function npm(command, purpose) {
  console.error(purpose);
  const { status } = spawnSync(`npm ${command}`, { shell: true, stdio: ["ignore", 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) {
  npm("ci --include=dev", "Installing dependencies. This can take a few minutes, once.");
}
const sources = ["src", "web"].flatMap((folder) =>
  readdirSync(folder, { recursive: true }).map((name) => join(folder, name)),
);
if (
  sources.some((path) => /(?<!\.test)\.(tsx?|css|html|svg)$/.test(path) && changedAt(path) > changedAt("dist/.built"))
) {
  npm("run --silent build", "Building paddock.");
}
