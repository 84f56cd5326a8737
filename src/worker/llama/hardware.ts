import koffi from "koffi";
import { rootCause } from "../../errors/errors.js";
import type { Hardware } from "../../protocol/devices.js";
import { libraries, llama } from "./api.js";
import { listGpus, startBackend, takeNativeErrors } from "./backend.js";

/** ggml skips a back end that it cannot open without a word, so this asks the system's loader. */
function whyNoGpu(): string {
  const failures = libraries.gpuFiles.flatMap((file) => {
    try {
      koffi.load(file);
      return [];
    } catch (error) {
      return [rootCause(error).replace("Failed to load shared library: ", "")];
    }
  });
  if (failures.length === libraries.gpuFiles.length) {
    return `a library that it needs is missing (${failures.join("; ")})`;
  }
  const logged = takeNativeErrors("");
  return logged ? `its driver does not work (${logged})` : "no driver offers a GPU";
}

export function probeHardware(): Hardware {
  startBackend();
  const gpus = listGpus();
  const cpuInfo = /CPU : (.*?)(?:\w+ : |$)/.exec(llama.systemInfo())?.[1] ?? "";
  return {
    cpuFeatures: [...cpuInfo.matchAll(/(\w+) = 1/g)].map(([, feature]) => feature as string),
    gpus,
    problem: libraries.backend !== "cpu" && gpus.length === 0 ? whyNoGpu() : undefined,
  };
}
