import type { SamplerStep, Sampling } from "../../protocol/worker.js";

type Numbers = ArrayLike<number>;

/** The tokens that may still be drawn. The likeliest has a logit of 0. */
export interface Choices {
  ids: number[];
  logits: number[];
}

// Plain loops, since with no top-k these run over the whole vocabulary for every token.
export function sum(values: Numbers): number {
  let total = 0;
  for (let place = 0; place < values.length; place++) total += values[place] as number;
  return total;
}

export function probabilitiesOf({ logits }: Choices): Float64Array {
  const weights = new Float64Array(logits.length);
  for (let place = 0; place < logits.length; place++) weights[place] = Math.exp(logits[place] as number);
  const total = sum(weights);
  for (let place = 0; place < logits.length; place++) (weights[place] as number) /= total;
  return weights;
}

export function placesWhere(values: Numbers, isKept: (value: number) => boolean): number[] {
  const places: number[] = [];
  for (let place = 0; place < values.length; place++) if (isKept(values[place] as number)) places.push(place);
  return places;
}

const entropyOf = (probabilities: Float64Array): number =>
  -sum(probabilities.map((p) => (p > 0 ? p * Math.log(p) : 0)));

export function keep({ ids, logits }: Choices, places: readonly number[]): Choices {
  const top = places.reduce((most, place) => Math.max(most, logits[place] as number), -Infinity);
  return {
    ids: places.map((place) => ids[place] as number),
    logits: places.map((place) => (logits[place] as number) - top),
  };
}

export const largestFirst = (values: Numbers, places: number[] = placesWhere(values, () => true)): number[] =>
  places.sort((a, b) => (values[b] as number) - (values[a] as number));

/** The first of `places` that hold `mass` between them. */
function holding(places: number[], probabilities: Float64Array, mass: number): number[] {
  let count = 0;
  for (let held = 0; count < places.length && held < mass; count++) {
    held += probabilities[places[count] as number] as number;
  }
  return places.slice(0, count);
}

function temperatureFor(choices: Choices, { temperature, dynamicTemperature }: Sampling): number {
  if (!dynamicTemperature || choices.ids.length < 2) return temperature;
  const { range, exponent } = dynamicTemperature;
  const [least, most] = [Math.max(0, temperature - range), temperature + range];
  return least + (most - least) * (entropyOf(probabilitiesOf(choices)) / Math.log(choices.ids.length)) ** exponent;
}

/** `chance` draws a number in [0, 1). */
export const STEPS: Record<SamplerStep, (choices: Choices, settings: Sampling, chance: () => number) => Choices> = {
  temperature(choices, settings) {
    const temperature = temperatureFor(choices, settings);
    if (temperature === 0) return keep(choices, [choices.logits.indexOf(0)]);
    if (temperature === 1) return choices;
    return { ids: choices.ids, logits: choices.logits.map((logit) => logit / temperature) };
  },

  top_k: (choices, { topK }) =>
    topK > 0 && topK < choices.ids.length ? keep(choices, largestFirst(choices.logits).slice(0, topK)) : choices,

  top_p(choices, { topP }) {
    if (topP === 1) return choices;
    const probabilities = probabilitiesOf(choices);
    // Tokens this unlikely hold less than 1 - topP between them, so they need not be sorted to be ruled out.
    const likely = placesWhere(probabilities, (p) => p >= (1 - topP) / probabilities.length);
    return keep(choices, holding(largestFirst(probabilities, likely), probabilities, topP));
  },

  min_p: (choices, { minP }) =>
    minP === 0
      ? choices
      : keep(
          choices,
          placesWhere(choices.logits, (logit) => logit >= Math.log(minP)),
        ),

  /** Keeps those whose surprise is nearest to the expected one. */
  typ_p(choices, { typicalP }) {
    if (!typicalP) return choices;
    const probabilities = probabilitiesOf(choices);
    const entropy = entropyOf(probabilities);
    const nearness = probabilities.map((p) => -Math.abs(entropy + Math.log(p || Number.MIN_VALUE)));
    return keep(choices, holding(largestFirst(nearness), probabilities, typicalP));
  },

  /** Now and then, drops all the likely tokens but the least likely of them. */
  xtc(choices, { xtc }, chance) {
    if (!xtc || chance() >= xtc.probability) return choices;
    const probabilities = probabilitiesOf(choices);
    const last = largestFirst(
      probabilities,
      placesWhere(probabilities, (p) => p >= xtc.threshold),
    ).slice(-1);
    return keep(choices, [...last, ...placesWhere(probabilities, (p) => p < xtc.threshold)]);
  },
};
