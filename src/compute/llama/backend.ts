import { writeSync } from "node:fs";
import koffi from "koffi";
import { PaddockError } from "../../common/errors.js";
import { libraries, llama } from "./api.js";
import { EXPECTED_DEFAULTS, type Params } from "./structs.js";

const LOG_LEVEL_ERROR = 4;
const KEPT_ERRORS = 4;

let started = false;
let muted = false;
let recentErrors: string[] = [];

function recordLog(level: number, text: string): void {
  if (level !== LOG_LEVEL_ERROR || muted) return;
  recentErrors = [...recentErrors, text.trim()].slice(-KEPT_ERRORS);
  // Unbuffered, because an abort may follow, and the runtime reports a dead process's last output.
  writeSync(2, text);
}

function requireDefaults(actual: Params, expected: Params): void {
  const wrong = Object.keys(expected).find((field) => actual[field] !== expected[field]);
  if (wrong) {
    throw new PaddockError(
      "worker_failed",
      `The installed libllama is not the version that paddock binds (its default ${wrong} differs). Install paddock again.`,
    );
  }
}

/** Call on the one thread that loads and decodes: libllama's log callback is global. */
export function startBackend(): void {
  if (started) return;
  const logType = koffi.pointer(koffi.proto("void", ["int", "const char *", "void *"]));
  llama.logSet(koffi.register(recordLog, logType), null);
  libraries.ggml.func("void ggml_backend_load_all_from_path(const char *)")(libraries.folder);
  llama.backendInit();
  requireDefaults(llama.modelDefaults(), EXPECTED_DEFAULTS.model);
  requireDefaults(llama.contextDefaults(), EXPECTED_DEFAULTS.context);
  started = true;
}

/** For a call that libllama logs as failed when it was only stopped. */
export function withoutErrorLog<T>(call: () => T): T {
  muted = true;
  try {
    return call();
  } finally {
    muted = false;
  }
}

/** What libllama logged as errors since the last call. */
export function takeNativeErrors(): string {
  return recentErrors.splice(0).join("; ") || "it gave no reason";
}
