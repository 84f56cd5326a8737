import { writeFileSync, writeSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { toFailure } from "../../errors/errors.js";
import { POD_VARIABLES, type PodOutcome } from "../../protocol/pod.js";

/** Kubernetes keeps 4,096 bytes. */
const MAX_MESSAGE_CHARS = 1000;
/** Two minutes in all, and more where each try waits in vain. */
const [STORE_TRIES, STORE_WAIT_MS] = [24, 5000];

export function podVariable(name: keyof typeof POD_VARIABLES): string {
  const value = process.env[POD_VARIABLES[name]];
  if (value) return value;
  throw new Error(`${POD_VARIABLES[name]} is not set. This program runs in the pods that a paddock server creates.`);
}

export function finish(outcome: PodOutcome): never {
  writeFileSync(podVariable("outcome"), JSON.stringify(outcome));
  process.exit("result" in outcome ? 0 : 1);
}

export function fail(error: unknown): never {
  const { code, message } = toFailure(error);
  writeSync(2, `${message}\n`);
  // Outside a pod there is nowhere else to say it.
  if (!process.env[POD_VARIABLES.outcome]) process.exit(1);
  finish({ failure: { code, message: message.slice(0, MAX_MESSAGE_CHARS) } });
}

/** Hours of converting are not thrown away because the store restarts. */
export async function patiently<T>(work: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await work();
    } catch (error) {
      const { code, message } = toFailure(error);
      if (code !== "storage_unavailable" || tries === STORE_TRIES) throw error;
      writeSync(2, `${message}\n`);
      await delay(STORE_WAIT_MS);
    }
  }
}
