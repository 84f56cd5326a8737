import { anyOf, type Expression, optional, repeated } from "./grammar.js";
import { DIGIT, MAX_DIGITS } from "./json-text.js";
import { characters } from "./ranges.js";

const LARGEST = 10 ** MAX_DIGITS - 1;
/** A bounded number has at most this many, unless a bound has more. */
const USUAL_DECIMALS = 6;
const MAX_DECIMALS = 12;
export const MAX_MULTIPLES = 2000;

/** Digit strings from `low` to `high`, which are as long as each other. A point goes before the last `decimals`. */
function between(low: string, high: string, decimals: number): Expression {
  if (low === "") return "";
  const [first, last, width] = [Number(low[0]), Number(high[0]), low.length - 1];
  const [zeros, nines] = ["0".repeat(width), "9".repeat(width)];
  const anyRest =
    width < decimals
      ? repeated(DIGIT, 0, width)
      : [
          repeated(DIGIT, width - decimals, width - decimals),
          decimals ? optional([".", repeated(DIGIT, 1, decimals)]) : "",
        ];
  const rest = (from: string, to: string): Expression => {
    if (from === zeros && to === nines) return anyRest;
    const digits = [width === decimals ? "." : "", between(from, to, decimals)];
    // Zeros at the end of a fraction may be left out.
    return width <= decimals && from === zeros ? optional(digits) : digits;
  };
  if (first === last) return [String(first), rest(low.slice(1), high.slice(1))];
  return anyOf(
    [String(first), rest(low.slice(1), nines)],
    ...(last - first > 1 ? [[characters(`${first + 1}${last - 1}`), anyRest]] : []),
    [String(last), rest(zeros, high.slice(1))],
  );
}

/** `low` and `high` count units of the last decimal. */
function unsigned(low: bigint, high: bigint, decimals: number): Expression[] {
  const spell = (value: bigint): string => String(value).padStart(decimals + 1, "0");
  const options: Expression[] = [];
  for (let from = low; from <= high;) {
    const nextWidth = 10n ** BigInt(spell(from).length);
    options.push(between(spell(from), spell(high < nextWidth ? high : nextWidth - 1n), decimals));
    from = nextWidth;
  }
  return options;
}

export interface Bounds {
  minimum?: number;
  maximum?: number;
  exclusiveMinimum?: number;
  exclusiveMaximum?: number;
}

const endsOf = (bounds: Bounds): [low: number, high: number] => [
  Math.max(bounds.minimum ?? -Infinity, bounds.exclusiveMinimum ?? -Infinity),
  Math.min(bounds.maximum ?? Infinity, bounds.exclusiveMaximum ?? Infinity),
];

function isWithin(value: number, bounds: Bounds): boolean {
  const { minimum = -Infinity, maximum = Infinity, exclusiveMinimum = -Infinity, exclusiveMaximum = Infinity } = bounds;
  return minimum <= value && value <= maximum && exclusiveMinimum < value && value < exclusiveMaximum;
}

function decimalsOf(value: number): number {
  let decimals = 0;
  while (decimals < MAX_DECIMALS && Number(value.toFixed(decimals)) !== value) decimals++;
  return decimals;
}

/** Undefined when there is none to write. */
export function numbersWithin(bounds: Bounds, isInteger: boolean): Expression | undefined {
  const [low, high] = endsOf(bounds);
  const given = [low, high].filter(Number.isFinite).map((bound) => decimalsOf(bound) + 1);
  const decimals = isInteger ? 0 : Math.max(USUAL_DECIMALS, ...given);
  // All within 15 digits, so that no two are the same double.
  const unitsOf = (value: number): number => Math.max(-LARGEST, Math.min(LARGEST, Math.round(value * 10 ** decimals)));
  const nearest = (bound: number, step: number): number | undefined =>
    [unitsOf(bound), unitsOf(bound) + step].find((units) => isWithin(units / 10 ** decimals, bounds));
  const [first, last] = [nearest(low, 1), nearest(high, -1)];
  if (first === undefined || last === undefined) return undefined;
  return anyOf(
    ...unsigned(BigInt(Math.max(0, first)), BigInt(last), decimals),
    ...unsigned(BigInt(Math.max(1, -last)), BigInt(-first), decimals).map((digits) => ["-", digits]),
  );
}

/** They are listed, so undefined too when the range is open or holds too many. */
export function multiplesWithin(bounds: Bounds, factor: number, isInteger: boolean): Expression | undefined {
  const [low, high] = endsOf(bounds).map((end) => Math.round(end / factor)) as [number, number];
  if (!(high - low <= MAX_MULTIPLES)) return undefined;
  const values = Array.from({ length: high - low + 1 }, (_, index) =>
    Number(((low + index) * factor).toPrecision(MAX_DIGITS)),
  ).filter(
    (value) => isWithin(value, bounds) && Number.isInteger(value / factor) && (!isInteger || Number.isInteger(value)),
  );
  return values.length > 0 ? anyOf(...values.map(String)) : undefined;
}
