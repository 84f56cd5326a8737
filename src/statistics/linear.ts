export interface LinearHead {
  weights: ArrayLike<number>;
  bias: number;
}

export const sigmoid = (logOdds: number): number => 1 / (1 + Math.exp(-logOdds));
export const softplus = (x: number): number => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));

export function dot(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let sum = 0;
  for (let index = 0; index < a.length; index++) sum += (a[index] as number) * (b[index] as number);
  return sum;
}

export const logOddsBy = ({ weights, bias }: LinearHead, features: ArrayLike<number>): number =>
  dot(features, weights) + bias;
