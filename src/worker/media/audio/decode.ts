import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import { fileTypeFromFile } from "file-type";
import { parseFile } from "music-metadata";
import { ffmpeg } from "../../../audio/ffmpeg.js";
import { invalid, PaddockError, rootCause } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import type { Sound } from "./resampler.js";

const SAMPLE_RATES = { least: 1000, most: 768_000 };
/** Small, since a compressed piece may be thousands of times larger once decoded. */
const PIECE_BYTES = 4096;
/** Above any Ogg page. */
const ENDING_BYTES = 66_000;
/** Above what an encoder adds at both ends, which its count of frames includes. */
const MP3_PADDING_SAMPLES = 4 * 1152;

interface Decoded {
  channelData: Float32Array[];
  sampleRate: number;
}
interface Decoder {
  decode(bytes: Uint8Array): Decoded;
  flush?(): Decoded;
  free(): void;
}

/** By the extension that `file-type` gives. */
const DECODERS = {
  wav: () => import("@audio/decode-wav"),
  mp3: () => import("@audio/decode-mp3"),
  flac: () => import("@audio/decode-flac"),
  ogg: () => import("@audio/decode-vorbis"),
  opus: () => import("@audio/decode-opus"),
};
/** ffmpeg is told which, since a playlist that it recognized by itself could name other files. */
const DEMUXERS: Record<string, string> = {
  ...Object.fromEntries(["m4a", "m4b", "m4v", "mp4", "mov", "3gp"].map((each) => [each, "mov"])),
  ...{ webm: "matroska", mkv: "matroska", aac: "aac", aif: "aiff", amr: "amr", oga: "ogg", mp2: "mp3", mpg: "mpeg" },
};

const refusal = (problem: string): PaddockError =>
  invalid(`The file ${problem}. Send a whole recording as WAV, MP3, FLAC, Ogg, m4a or webm.`);

function requireShortEnough(seconds: number): void {
  if (seconds <= LIMITS.recordingHours * 3600) return;
  throw new PaddockError(
    "request_too_large",
    `The recording is longer than ${LIMITS.recordingHours} hours. Send it in parts.`,
  );
}

/** As the file states it, which spares hours of work before a refusal. What is decoded is counted too. */
async function statedSeconds(path: string): Promise<number> {
  const metadata = await parseFile(path, { duration: true, skipCovers: true }).catch(() => undefined);
  return metadata?.format.duration || 0;
}

function mono({ channelData, sampleRate }: Decoded): Sound {
  const samples = new Float32Array(channelData[0]?.length ?? 0);
  for (const channel of channelData) {
    for (let index = 0; index < samples.length; index++) {
      samples[index] = (samples[index] as number) + (channel[index] || 0) / channelData.length;
    }
  }
  return { samples, sampleRate };
}

/** An audio file, which is read a piece at a time. */
export class Recording {
  /** Of what has been read. */
  seconds = 0;
  private sampleRate = 0;

  private constructor(
    private readonly path: string,
    private readonly format: string,
    private readonly bytes: number,
    private readonly statedSeconds: number,
  ) {}

  static async open(path: string): Promise<Recording> {
    const { size } = await stat(path);
    if (size === 0) throw refusal("is empty");
    const type = await fileTypeFromFile(path);
    if (type && (type.ext in DECODERS || type.ext in DEMUXERS)) {
      const seconds = await statedSeconds(path);
      requireShortEnough(seconds);
      return new Recording(path, type.ext, size, seconds);
    }
    throw refusal(type ? `is ${type.mime}, which is not audio that paddock reads` : "is not audio");
  }

  /** In one channel. */
  async *sounds(): AsyncGenerator<Sound, void> {
    try {
      for await (const decoded of this.decoded()) {
        const sound = mono(decoded);
        if (sound.samples.length === 0) continue;
        if (!(sound.sampleRate >= SAMPLE_RATES.least && sound.sampleRate <= SAMPLE_RATES.most)) {
          throw refusal(`claims ${sound.sampleRate} samples a second`);
        }
        this.sampleRate = sound.sampleRate;
        this.seconds += sound.samples.length / sound.sampleRate;
        requireShortEnough(this.seconds);
        yield sound;
        await setImmediate();
      }
    } catch (error) {
      throw error instanceof PaddockError ? error : refusal(`cannot be read as ${this.format} (${rootCause(error)})`);
    }
    if (this.seconds === 0) throw refusal(`is ${this.format} with no sound in it, or was cut short`);
  }

  /** Once it has been read: whether the file promises more than it holds. */
  async isCutShort(): Promise<boolean> {
    const head = await buffer(createReadStream(this.path, { end: 41 }));
    if (this.format === "wav") {
      // A stream's header has a placeholder for its size.
      const promised = head.readUInt32LE(4);
      return promised > this.bytes && promised < 0x7fff0000;
    }
    if (this.format === "flac" && head.toString("latin1", 0, 4) === "fLaC") {
      const [sampleRate, samples] = [head.readUInt32BE(18) >>> 12, head.readUInt32BE(22)];
      return samples / sampleRate > this.seconds + 0.05;
    }
    if (this.format === "mp3") return this.statedSeconds > this.seconds + MP3_PADDING_SAMPLES / this.sampleRate;
    if (this.format !== "ogg" && this.format !== "opus") return false;
    const ending = await buffer(createReadStream(this.path, { start: Math.max(0, this.bytes - ENDING_BYTES) }));
    const endsStream = 0b100;
    return !((ending[ending.lastIndexOf("OggS") + 5] ?? 0) & endsStream);
  }

  private async *decoded(): AsyncGenerator<Decoded, void> {
    const demuxer = DEMUXERS[this.format];
    const load = DECODERS[(demuxer ? "wav" : this.format) as keyof typeof DECODERS];
    const decoder: Decoder = await (await load()).decoder();
    const pieces = demuxer
      ? ffmpeg(["-f", demuxer, "-i", `file:${this.path}`, "-vn", "-ac", "1", "-f", "wav"])
      : createReadStream(this.path, { highWaterMark: this.format === "wav" ? undefined : PIECE_BYTES });
    try {
      for await (const piece of pieces as AsyncIterable<Buffer>) yield decoder.decode(new Uint8Array(piece));
      if (decoder.flush) yield decoder.flush();
    } finally {
      decoder.free();
    }
  }
}
