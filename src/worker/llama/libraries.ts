import { readdirSync } from "node:fs";
import { join } from "node:path";
import koffi, { type LibraryHandle } from "koffi";
import { PaddockError, rootCause } from "../../errors/errors.js";
import {
  type Backend,
  BACKEND_VARIABLE,
  BINARIES_VERSION,
  binariesOf,
  buildFor,
  PLATFORM,
} from "../../protocol/devices.js";

export interface Libraries {
  backend: Backend;
  folder: string;
  /** Builds of the GPU back end, to be tried in this order. */
  gpuFiles: string[];
  base: LibraryHandle;
  ggml: LibraryHandle;
  llama: LibraryHandle;
}

function libraryIn(folder: string, stem: string): string {
  return join(folder, readdirSync(folder).find((entry) => entry.replace(/^lib/, "").startsWith(`${stem}.`)) ?? stem);
}

export async function loadLibraries(): Promise<Libraries> {
  const backend = (process.env[BACKEND_VARIABLE] ?? "cpu") as Backend;
  try {
    const build = buildFor(backend);
    if (!build) throw new Error("there is no build for it");
    const binaries = await binariesOf(build);
    if (!binaries) throw new Error(`@node-llama-cpp/${build} ${BINARIES_VERSION} is missing`);
    const folder = join(binaries, build);
    // The main package needs CUDA 13, and this one CUDA 12.
    const older = backend === "cuda" ? await binariesOf(`${build}-ext`) : undefined;
    const gpuFolders = backend === "cpu" ? [] : older ? [folder, join(older, build, "fallback")] : [folder];
    const load = (stem: string): LibraryHandle => koffi.load(libraryIn(folder, stem), { global: true });
    return {
      backend,
      folder,
      gpuFiles: gpuFolders.map((each) => libraryIn(each, `ggml-${backend}`)),
      base: load("ggml-base"),
      ggml: load("ggml"),
      llama: load("llama"),
    };
  } catch (error) {
    throw new PaddockError(
      "worker_failed",
      `libllama cannot be loaded on ${PLATFORM}: ${rootCause(error)}. Install paddock again, with its optional dependencies.`,
    );
  }
}
