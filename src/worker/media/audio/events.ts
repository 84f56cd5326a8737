import { toInt16 } from "../../../audio/wav.js";
import type { AudioEvent } from "../../../protocol/backends.js";
import { atRate, type Sound } from "./resampler.js";

export async function* audioEvents(sounds: AsyncIterable<Sound>, rate?: number): AsyncGenerator<AudioEvent> {
  for await (const { samples, sampleRate } of atRate(sounds, rate)) {
    if (samples.length > 0) {
      yield { type: "audio", sampleRate, pcm: Buffer.from(toInt16(samples).buffer).toString("base64") };
    }
  }
}
