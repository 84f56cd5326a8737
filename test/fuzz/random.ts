import { randomLcg } from "d3-random";

/** The same seed gives the same draws. */
export class Random {
  constructor(seed) {
    // Neighbouring seeds would otherwise begin alike.
    this.next = randomLcg(Math.imul(seed + 1, 0x9e3779b1) >>> 0);
  }

  below(count) {
    return Math.floor(this.next() * count);
  }

  oneIn(count) {
    return this.below(count) === 0;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  /** From 1 to `max`, with every order of magnitude as likely as the next. */
  size(max) {
    return Math.max(1, Math.floor((max + 1) ** this.next()));
  }

  /** Up to `max` results of `make`. */
  some(max, make) {
    return Array.from({ length: this.below(max + 1) }, make);
  }
}
