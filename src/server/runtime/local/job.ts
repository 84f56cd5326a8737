import { PaddockError } from "../../../errors/errors.js";
import { isLockRequest } from "../../../protocol/compute-lock.js";
import type { Backend } from "../../../protocol/devices.js";
import type { JobEvent, Jobs } from "../../../protocol/job.js";
import type { JobOptions } from "../runtime.js";
import { Child, programPath } from "./child.js";
import { ComputeLock } from "./compute-lock.js";

export async function runLocalJob<Kind extends keyof Jobs>(
  kind: Kind,
  spec: Jobs[Kind]["spec"],
  options: JobOptions & { backend?: Backend; lock?: ComputeLock },
): Promise<Jobs[Kind]["result"]> {
  const { signal, onReport, backend = "cpu", lock = new ComputeLock() } = options;
  signal?.throwIfAborted();
  const threads = "threads" in spec ? spec.threads : undefined;
  const child = new Child<JobEvent<Jobs[Kind]["result"]>>(programPath("job"), { kind, spec }, { backend, threads });
  const kill = (): void => void child.kill();
  signal?.addEventListener("abort", kill);
  try {
    for await (const event of child.events) {
      if (event.type === "result") return event.result;
      if (event.type === "failed") throw PaddockError.from(event.failure);
      if (isLockRequest(event)) lock.hear(child, event);
      else onReport?.(event);
    }
    signal?.throwIfAborted();
    const subject = spec.source ? ` for ${spec.source.name}` : "";
    throw new PaddockError("worker_failed", `The ${kind} job${subject} ${await child.ended}. Try again.`);
  } finally {
    signal?.removeEventListener("abort", kill);
    await child.kill();
    lock.leave(child);
  }
}
