// Models of the folder that are not libllama's: Whisper, voices, and outside back ends.
import { basename } from "node:path";
import { whisperHeaderOf } from "../../../../checkpoint/whisper/format.js";
import { fileSize } from "../../../../host/disk.js";
import { PaddockError } from "../../../../errors/errors.js";
import type { BackendSpec } from "../../../runtime/runtime.js";
import { backendWorker } from "../../../models/outside.js";
import { type Usable, versionOf } from "./models-folder.js";

/** Node, and the buffers for one window or one sentence. */
const MEDIA_OVERHEAD_BYTES = 400e6;

export function missingFile(path: string): PaddockError {
  return new PaddockError("invalid_config", `There is no file ${basename(path)} in the models folder. Add it.`);
}

/** `path` is that of its weights, if it has any here. */
export async function otherWorker({ name, config }: Usable, path: string | undefined): Promise<BackendSpec> {
  if (config.outside && !path) return backendWorker(name, config.outside);
  const [bytes, version] = [await fileSize(path as string), await versionOf(path as string)];
  if (bytes === undefined) throw missingFile(path as string);
  if (config.outside) {
    return backendWorker(name, config.outside, { version, memoryBytes: bytes + MEDIA_OVERHEAD_BYTES });
  }
  const [modelPath, kind] = [path as string, config.kind === "voice" ? ("piper" as const) : ("whisper" as const)];
  if (kind === "whisper" && !(await whisperHeaderOf(modelPath))) {
    throw new PaddockError(
      "unsupported_model",
      `The weights of ${name} are not Whisper's, in whisper.cpp's format. Give a file such as ggml-base.bin, or a repository such as openai/whisper-base.`,
    );
  }
  return backendWorker(name, { kind, modelPath }, { version, memoryBytes: 1.5 * bytes + MEDIA_OVERHEAD_BYTES });
}
