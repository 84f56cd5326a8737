import type { Sound } from "./resampler.js";

export const WHISPER_RATE = 16_000;
const WINDOW = 30 * WHISPER_RATE;
/** A window ends in the quietest frame of its last part, so that no word is split. */
const [SEARCHED, FRAME] = [6 * WHISPER_RATE, WHISPER_RATE / 5];

function quietestPoint(window: Float32Array): number {
  let best = { point: WINDOW, energy: Infinity };
  for (let start = WINDOW - SEARCHED; start + FRAME <= WINDOW; start += FRAME / 4) {
    const energy = window.subarray(start, start + FRAME).reduce((sum, each) => sum + each * each, 0);
    if (energy <= best.energy) best = { point: start + FRAME / 2, energy };
  }
  return best.point;
}

/** Stretches of at most 30 seconds, each valid until the next is asked for. `start` is in seconds. */
export async function* windowsOf(
  sounds: AsyncIterable<Sound>,
): AsyncGenerator<{ start: number; samples: Float32Array }> {
  const window = new Float32Array(WINDOW);
  let [filled, start] = [0, 0];
  for await (let { samples } of sounds) {
    while (filled + samples.length > WINDOW) {
      window.set(samples.subarray(0, WINDOW - filled), filled);
      samples = samples.subarray(WINDOW - filled);
      const end = quietestPoint(window);
      yield { start: start / WHISPER_RATE, samples: window.subarray(0, end) };
      window.copyWithin(0, end);
      [filled, start] = [WINDOW - end, start + end];
    }
    window.set(samples, filled);
    filled += samples.length;
  }
  if (filled > 0) yield { start: start / WHISPER_RATE, samples: window.subarray(0, filled) };
}
