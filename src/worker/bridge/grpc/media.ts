// Audio and images pass as paths, so a back end must share this machine's temporary folder.
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileSize } from "../../../host/disk.js";
import { PaddockError } from "../../../errors/errors.js";
import type { GrpcBackend, TimedText } from "../../../protocol/backends.js";
import { Recording } from "../../media/audio/decode.js";
import { audioEvents } from "../../media/audio/events.js";
import type { Handlers } from "../../operations-server.js";
import type { Connection } from "./connection.js";

const inSeconds = ({ start, end, text }: TimedText): TimedText => ({ start: start / 1e9, end: end / 1e9, text });

async function* inFolder<Event>(work: (folder: string) => AsyncIterable<Event>): AsyncGenerator<Event> {
  const folder = await mkdtemp(join(tmpdir(), "paddock-"));
  try {
    yield* work(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export function mediaHandlers(connection: Connection, { name, options }: GrpcBackend, threads: number): Handlers {
  const common = { ModelIdentity: options.Model };
  async function write(
    method: string,
    request: { dst: string; [field: string]: unknown },
    signal: AbortSignal,
  ): Promise<string> {
    await connection.demand(method, { ...common, ...request }, signal);
    if (await fileSize(request.dst)) return request.dst;
    throw new PaddockError(
      "backend_failed",
      `The back end ${name} wrote no file. It must run as paddock's user, and see the same temporary folder.`,
    );
  }
  return {
    async *transcribe({ path, translates, withWords, ...given }, signal) {
      await Recording.open(path);
      type Answer = {
        text: string;
        language: string;
        duration: number;
        segments: (TimedText & { words: TimedText[] })[];
      };
      const request = {
        ...common,
        ...given,
        threads,
        dst: path,
        translate: translates,
        timestamp_granularities: withWords ? ["segment", "word"] : [],
      };
      const { text, language, duration, segments } = await connection.call<Answer>(
        "AudioTranscription",
        request,
        signal,
      );
      for (const each of segments) yield { type: "segment", ...inSeconds(each), words: each.words.map(inSeconds) };
      if (segments.length === 0 && text) yield { type: "segment", start: 0, end: duration, text };
      yield {
        type: "heard",
        language: language || given.language,
        seconds: duration || (segments.at(-1)?.end ?? 0) / 1e9,
      };
    },
    speak: ({ sampleRate, speed, params, ...given }, signal) =>
      inFolder(async function* (folder) {
        const request = {
          ...given,
          model: options.ModelFile,
          params: speed === 1 ? params : { ...params, speed: String(speed) },
        };
        const path = await write("TTS", { ...request, dst: join(folder, "speech.wav") }, signal);
        yield* audioEvents((await Recording.open(path)).sounds(), sampleRate);
      }),
    draw: ({ prompt, negativePrompt, steps, source, ...given }, signal) =>
      inFolder(async function* (folder) {
        const src = source && join(folder, "source.png");
        if (src) await writeFile(src, source, "base64");
        const { CLIPSkip, EnableParameters } = options;
        const request = {
          ...given,
          CLIPSkip,
          EnableParameters,
          src,
          step: steps,
          positive_prompt: prompt,
          negative_prompt: negativePrompt,
        };
        const path = await write("GenerateImage", { ...request, dst: join(folder, "image.png") }, signal);
        yield { type: "image" as const, image: await readFile(path, "base64") };
      }),
  };
}
