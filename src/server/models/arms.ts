import { z } from "zod";
import { digestOf } from "../../blobs/digest.js";

/** `weight` is a percentage of the users. An endpoint's add up to 100. */
export const armSchema = z.object({ model: z.string(), weight: z.number() });
export type Arm = z.infer<typeof armSchema>;

export function toArms(weights: Iterable<readonly [model: string, weight: number]>): Arm[] {
  const entries = [...weights].filter(([, weight]) => weight > 0);
  const total = entries.reduce((sum, [, weight]) => sum + weight, 0);
  return entries.map(([model, weight]) => ({ model, weight: Number(((100 * weight) / total).toPrecision(12)) }));
}

/** `model` gets `share` percent, and the others split the rest as they did. */
export function withShare(arms: readonly Arm[], model: string, share: number): Arm[] {
  const others = toArms(arms.filter((arm) => arm.model !== model).map((arm) => [arm.model, arm.weight]));
  return toArms([...others.map((arm) => [arm.model, (arm.weight * (100 - share)) / 100] as const), [model, share]]);
}

/**
 * The arms' models in the order that `key` tries them, by weighted rendezvous hashing. Nothing is stored, and raising
 * one arm's weight moves only the users who move to it.
 */
export function armsInOrder(endpoint: string, arms: readonly Arm[], key: string): string[] {
  const uniform = (model: string): number =>
    (parseInt(digestOf([endpoint, model, key]).slice(0, 12), 16) + 1) / 2 ** 48;
  return arms
    .map(({ model, weight }) => ({ model, wait: -Math.log(uniform(model)) / weight }))
    .sort((a, b) => a.wait - b.wait)
    .map(({ model }) => model);
}

export const heaviestFirst = (arms: readonly Arm[]): string[] =>
  arms.toSorted((a, b) => b.weight - a.weight).map(({ model }) => model);
