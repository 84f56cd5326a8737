import { setTimeout as delay } from "node:timers/promises";
import { toFailure } from "../errors/errors.js";

/** Tries in a row that bring no new byte, which take 3 s in all. One that advances starts the count again. */
const MAX_FRUITLESS_TRIES = 5;
const FIRST_RETRY_MS = 100;

export interface Retries {
  /** How far the attempts have come. */
  position?: () => number;
  retrying?: (message: string) => void;
  maxFruitlessTries?: number;
}

/** Repeats `attempt` while the hub or the network is at fault. */
export async function withRetries<T>(attempt: () => Promise<T>, retries: Retries = {}): Promise<T> {
  const { position = (): number => 0, maxFruitlessTries = MAX_FRUITLESS_TRIES } = retries;
  for (let fruitless = 0, count = 1; ; count++) {
    const before = position();
    try {
      return await attempt();
    } catch (error) {
      const { code, message } = toFailure(error);
      fruitless = position() > before ? 0 : fruitless + 1;
      if (code !== "hub_unavailable" || fruitless === maxFruitlessTries) throw error;
      const delayMs = FIRST_RETRY_MS * 2 ** fruitless;
      retries.retrying?.(`try ${count} stopped at byte ${position()}; resuming in ${delayMs / 1000}s. ${message}`);
      await delay(delayMs);
    }
  }
}
