// Compiles src/ and the console into a clean dist/.
import { execFileSync } from "node:child_process";
import { chmodSync, rmSync, writeFileSync } from "node:fs";
import { build } from "vite";

rmSync("dist", { recursive: true, force: true });
// Checking types takes most of the time, and `npm run typecheck` does that.
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json", "--noCheck"], {
  stdio: "inherit",
});
await build({ root: "web", logLevel: "warn" });
chmodSync("dist/cli/main.js", 0o755);
writeFileSync("dist/.built", "");
