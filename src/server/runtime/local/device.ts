import { toFailure } from "../../../errors/errors.js";
import { npmInstall } from "../../../host/optional-parts.js";
import { type Backend, BACKENDS, type Gpu, isInstalled, packageFor, PLATFORM } from "../../../protocol/devices.js";
import { runLocalJob } from "./child.js";
import { cpuModel } from "./machine.js";

const NAMES: Record<Backend, string> = { cuda: "CUDA", vulkan: "Vulkan", metal: "Metal", cpu: "CPU" };
const REMEDIES: Partial<Record<Backend, string>> = {
  cuda: " Install NVIDIA's driver with the CUDA 13 runtime and cuBLAS, or CUDA 12 and the -ext package; see docs/speed.md.",
  vulkan: " Install the Vulkan loader and your GPU's Vulkan driver.",
};
/** A driver that hangs must not keep the server from starting. */
const PROBE_TIMEOUT_MS = 120_000;

/** What computes on this machine. */
export interface Device {
  backend: Backend;
  /** In words. */
  name: string;
  gpus: Gpu[];
  /** Why each GPU back end that was asked for, or is installed, was passed over. */
  problems: string[];
}

export function cpuDevice(problems: string[] = []): Device {
  return { backend: "cpu", name: `CPU: ${cpuModel()}`, gpus: [], problems };
}

/** Undefined when this platform has no such build. */
export function installCommand(backend: Backend): string | undefined {
  const spec = packageFor(backend);
  return spec && npmInstall(spec);
}

/** Its GPUs, or why it has none. A process of its own asks, since a mismatched driver can crash its caller. */
async function gpusOf(backend: Backend): Promise<Gpu[] | string> {
  const command = installCommand(backend);
  if (!command) return `there is no build of it for ${PLATFORM}.`;
  if (!(await isInstalled(backend))) return `it is not installed. Install it with: ${command}`;
  const signal = AbortSignal.timeout(PROBE_TIMEOUT_MS);
  try {
    const { gpus, problem } = await runLocalJob("probe", {}, { signal, backend });
    return problem ? `${problem}.${REMEDIES[backend] ?? ""}` : gpus;
  } catch (error) {
    return signal.aborted ? `its driver gave no answer in ${PROBE_TIMEOUT_MS / 1000} s.` : toFailure(error).message;
  }
}

/** "auto" takes the first installed back end that finds a GPU. The CPU is always the last resort. */
export async function chooseDevice(choice: Backend | "auto"): Promise<Device> {
  const problems: string[] = [];
  for (const backend of BACKENDS.filter((each) => each !== "cpu")) {
    if (choice === "auto" ? !(await isInstalled(backend)) : choice !== backend) continue;
    const gpus = await gpusOf(backend);
    if (typeof gpus === "string") problems.push(`${NAMES[backend]} is not used: ${gpus}`);
    else return { backend, name: `${NAMES[backend]}: ${gpus.map(({ name }) => name).join(", ")}`, gpus, problems };
  }
  return cpuDevice(problems);
}
