import { randomUUID } from "node:crypto";
import { mean, meanInterval, percentile } from "../../statistics/estimates.js";
import { type Model, workersUsedBy } from "../models/model.js";
import { SMALL_TALK } from "./built-in.js";
import { BUILT_IN, type ProbedCharacter, sceneWith } from "./characters.js";
import { type Evaluator, type LatencyLevel, type Sample, sampleReplies } from "./evaluator.js";
import type { Dispatch } from "./safety-filter.js";

const CONCURRENCIES = [1, 2, 4, 8, 16, 32];
const FEWEST_REQUESTS = 4;
/** Well past the 3.7 s at which Chaiverse reads the throughput, and past what anyone waits for. */
const SLOWEST_SECONDS = 6;
const PROMPT = "Tell me something about yourself.";
const HISTORY = SMALL_TALK.slice(-10);

type Timed = Sample & { value: number };

async function timeReply(dispatch: Dispatch, model: Model, seed: number): Promise<Timed> {
  const character = BUILT_IN[seed % BUILT_IN.length] as ProbedCharacter;
  // Each begins differently, so that the cache does not flatter the times.
  const persona = `(${randomUUID().slice(0, 4)}) ${character.persona}`;
  const scene = sceneWith({ ...character, persona }, PROMPT, HISTORY);
  const startedAt = performance.now();
  const [reply = ""] = await sampleReplies(dispatch, model, scene, { count: 1, seed });
  return { character: character.name, prompt: PROMPT, reply, value: (performance.now() - startedAt) / 1000, notes: [] };
}

/** Sends growing batches of requests while nothing else computes, until they are slow. */
export const latencyProfile: Evaluator = {
  version: () => "1",

  async run({ model, expect, step }) {
    const roundsAt = (size: number): number => Math.ceil(FEWEST_REQUESTS / size);
    expect(CONCURRENCIES.reduce((sum, size) => sum + roundsAt(size), 0));
    const [latencies, samples]: [LatencyLevel[], Sample[]] = [[], []];
    for (const size of CONCURRENCIES) {
      const rounds: Timed[][] = [];
      for (let round = 0; round < roundsAt(size); round++) {
        const seeds = Array.from({ length: size }, (_, index) => round * size + index);
        const batch = async (dispatch: Dispatch): Promise<Timed[]> => {
          await dispatch.workers.load(workersUsedBy(model), dispatch.signal);
          return Promise.all(seeds.map((seed) => timeReply(dispatch, model, seed)));
        };
        rounds.push(await step(batch, { alone: true }));
      }
      const seconds = rounds.flat().map(({ value }) => value);
      latencies.push({
        batch_size: size,
        throughput: size / mean(rounds.map((timed) => Math.max(...timed.map(({ value }) => value)))),
        latency_mean: mean(seconds),
        latency_p50: percentile(seconds, 50),
        latency_p90: percentile(seconds, 90),
        latency_interval: meanInterval(seconds),
      });
      samples.push(...rounds.flat().map((timed) => ({ ...timed, notes: [`${size} at once`] })));
      if (mean(seconds) > SLOWEST_SECONDS && size > 1) break;
    }
    return { scores: {}, latencies, samples };
  },
};
