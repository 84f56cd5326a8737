import { toInt16 } from "../../../audio/wav.js";
import type { AudioEvent } from "../../../protocol/backends.js";

/** Of the sinc, on each side. With a Hann window, the stop band is some 50 dB down. */
const ZERO_CROSSINGS = 16;
/** The share of the lower rate's band that is kept. */
const PASSBAND = 0.94;
/** Positions between two samples that get a filter of their own. */
const PHASES = 512;

/** Changes a stream's rate, with no delay between what goes in and what comes out. */
export class Resampler {
  private readonly reach: number;
  private readonly filters: Float32Array[] = [];
  /** Input, of which the first sample has the index `start`. */
  private held: Float32Array;
  private start: number;
  private written = 0;

  constructor(
    readonly from: number,
    private readonly to: number,
  ) {
    const cutoff = PASSBAND * Math.min(1, to / from);
    const reach = (this.reach = Math.ceil(ZERO_CROSSINGS / cutoff));
    [this.held, this.start] = [new Float32Array(reach), -reach];
    for (let phase = 0; from !== to && phase < PHASES; phase++) {
      const filter = Float32Array.from({ length: 2 * reach }, (_, tap) => {
        const angle = Math.PI * (tap - reach + 1 - phase / PHASES);
        return ((1 + Math.cos(angle / reach)) / 2) * (angle === 0 ? cutoff : Math.sin(angle * cutoff) / angle);
      });
      this.filters.push(filter);
    }
  }

  push(samples: Float32Array): Float32Array {
    const { from, to, reach, start } = this;
    if (from === to) return samples;
    const held = new Float32Array(this.held.length + samples.length);
    held.set(this.held);
    held.set(samples, this.held.length);
    const output = new Float32Array(Math.max(0, Math.ceil(((start + held.length - reach) * to) / from) - this.written));
    for (let index = 0; index < output.length; index++) {
      const position = (this.written++ * from) / to;
      const filter = this.filters[Math.floor((position % 1) * PHASES)] as Float32Array;
      const first = Math.floor(position) - reach + 1 - start;
      let sum = 0;
      for (let tap = 0; tap < filter.length; tap++) sum += (filter[tap] as number) * (held[first + tap] as number);
      output[index] = sum;
    }
    this.start = Math.floor((this.written * from) / to) - reach;
    this.held = held.slice(this.start - start);
    return output;
  }

  /** The last samples. */
  end(): Float32Array {
    return this.push(new Float32Array(this.from === this.to ? 0 : this.reach));
  }
}

export interface Sound {
  samples: Float32Array;
  sampleRate: number;
}

/** Without a rate, it takes that of the first piece. */
export async function* atRate(sounds: AsyncIterable<Sound>, wanted?: number): AsyncGenerator<Sound, void> {
  let resampler: Resampler | undefined;
  for await (const { samples, sampleRate } of sounds) {
    wanted ??= sampleRate;
    if (resampler && resampler.from !== sampleRate) yield { samples: resampler.end(), sampleRate: wanted };
    if (resampler?.from !== sampleRate) resampler = new Resampler(sampleRate, wanted);
    yield { samples: resampler.push(samples), sampleRate: wanted };
  }
  if (resampler) yield { samples: resampler.end(), sampleRate: wanted as number };
}

export async function* audioEvents(sounds: AsyncIterable<Sound>, rate?: number): AsyncGenerator<AudioEvent> {
  for await (const { samples, sampleRate } of atRate(sounds, rate)) {
    if (samples.length > 0) {
      yield { type: "audio", sampleRate, pcm: Buffer.from(toInt16(samples).buffer).toString("base64") };
    }
  }
}
