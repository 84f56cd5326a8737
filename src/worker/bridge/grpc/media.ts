// Audio and images pass as paths, so a back end must share this machine's temporary folder.
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { PaddockError } from "../../../errors/errors.js";
import { fileSize } from "../../../host/disk.js";
import type { GrpcBackend, TimedText } from "../../../protocol/backends.js";
import type { Scope } from "../../../protocol/scope.js";
import { FairGate } from "../../../fairness/fair-gate.js";
import { Recording } from "../../media/audio/decode.js";
import { audioEvents } from "../../media/audio/resampler.js";
import type { Handlers } from "../../operations-server.js";
import type { Connection } from "./connection.js";

/** Such a back end makes one at a time, so this many keep it busy, and another account waits for no more. */
const CALLS_OF_ACCOUNT = 2;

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
  const gate = new FairGate((own) => own < CALLS_OF_ACCOUNT);
  async function write(
    method: string,
    request: object,
    dst: string,
    scope: Scope,
    signal: AbortSignal,
  ): Promise<string> {
    await gate.run(scope, signal, () => connection.demand(method, { ...common, ...request, dst }, signal));
    if (await fileSize(dst)) return dst;
    throw new PaddockError(
      "backend_failed",
      `The back end ${name} wrote no file. It must run as paddock's user, and see the same temporary folder.`,
    );
  }
  return {
    async *transcribe({ path, translates, withWords, scope, ...given }, signal) {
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
      const answer = await gate.run(scope, signal, () =>
        connection.call<Answer>("AudioTranscription", request, signal),
      );
      const { text, language, duration, segments } = answer;
      for (const each of segments) yield { type: "segment", ...inSeconds(each), words: each.words.map(inSeconds) };
      if (segments.length === 0 && text) yield { type: "segment", start: 0, end: duration, text };
      const seconds = duration || (segments.at(-1)?.end ?? 0) / 1e9;
      yield { type: "heard", language: language || given.language, seconds };
    },
    speak: ({ sampleRate, speed, params, scope, ...given }, signal) =>
      inFolder(async function* (folder) {
        const withSpeed = speed === 1 ? params : { ...params, speed: String(speed) };
        const request = { ...given, model: options.ModelFile, params: withSpeed };
        const path = await write("TTS", request, join(folder, "speech.wav"), scope, signal);
        yield* audioEvents((await Recording.open(path)).sounds(), sampleRate);
      }),
    draw: ({ prompt, negativePrompt, steps, source, scope, ...given }, signal) =>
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
        const path = await write("GenerateImage", request, join(folder, "image.png"), scope, signal);
        yield { type: "image" as const, image: await readFile(path, "base64") };
      }),
  };
}
