import { readdirSync } from "node:fs";
import { join } from "node:path";
import koffi, { type LibraryHandle } from "koffi";
import { PaddockError, rootCause } from "../../common/errors.js";

/** The folder inside each `@node-llama-cpp` package has the package's name. */
const PACKAGES: Record<string, string> = {
  "linux-x64": "linux-x64",
  "linux-arm64": "linux-arm64",
  "darwin-arm64": "mac-arm64-metal",
  "darwin-x64": "mac-x64",
  "win32-x64": "win-x64",
  "win32-arm64": "win-arm64",
};

export interface Libraries {
  folder: string;
  base: LibraryHandle;
  ggml: LibraryHandle;
  llama: LibraryHandle;
}

export async function loadLibraries(): Promise<Libraries> {
  const platform = `${process.platform}-${process.arch}`;
  try {
    const name = PACKAGES[platform];
    if (!name) throw new Error(`there are builds only for ${Object.keys(PACKAGES).join(", ")}`);
    const binaries = (await import(`@node-llama-cpp/${name}`)) as { getBinsDir(): { binsDir: string } };
    const folder = join(binaries.getBinsDir().binsDir, name);
    const load = (stem: string): LibraryHandle => {
      const file = readdirSync(folder).find((entry) => entry.replace(/^lib/, "").startsWith(`${stem}.`));
      return koffi.load(join(folder, file ?? stem), { global: true });
    };
    return { folder, base: load("ggml-base"), ggml: load("ggml"), llama: load("llama") };
  } catch (error) {
    throw new PaddockError(
      "worker_failed",
      `libllama cannot be loaded on ${platform}: ${rootCause(error)}. Install paddock again, with its optional dependencies.`,
    );
  }
}
