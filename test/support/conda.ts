import { execFileSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";

/** Installs programs from conda-forge once, and returns a function that gives each one's path. It needs micromamba. */
export function condaPrograms(name, packages) {
  const prefix = resolve(".cache", name);
  if (!existsSync(join(prefix, ".complete"))) {
    execFileSync("micromamba", ["create", "-q", "-y", "-p", prefix, "-c", "conda-forge", ...packages], {
      stdio: "inherit",
    });
    writeFileSync(join(prefix, ".complete"), "");
  }
  return (program) => join(prefix, "bin", program);
}

export const otherEngines = () =>
  condaPrograms("backends", [
    "python=3.12",
    "pytorch-cpu",
    "transformers",
    "diffusers",
    "grpcio",
    "grpcio-tools",
    "llama.cpp=*=cpu*",
  ]);
