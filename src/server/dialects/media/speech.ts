import { buffer } from "node:stream/consumers";
import type { Context } from "hono";
import { z } from "zod";
import { ffmpeg } from "../../../audio/ffmpeg.js";
import { wavHeader } from "../../../audio/wav.js";
import { invalid } from "../../../errors/errors.js";
import { requirePart } from "../../../host/optional-parts.js";
import { LIMITS } from "../../../input/limits.js";
import { defined, integerIn, numberIn } from "../../../input/validation.js";
import { askerOf, callerOf } from "../../accounts/identify.js";
import { route } from "../../accounts/route.js";
import { scopeOf } from "../../chat/scopes.js";
import { errorBody } from "../../http/errors.js";
import { begun, streamed, streamOf } from "../../http/streams.js";
import type { Services } from "../services.js";
import { mediaModel } from "./model.js";

/** OpenAI's `pcm` has no header to say its rate. */
const PCM_RATE = 24_000;

const FORMATS = {
  wav: { type: "audio/wav", flags: undefined },
  pcm: { type: "audio/pcm", flags: undefined },
  mp3: { type: "audio/mpeg", flags: ["-f", "mp3", "-b:a", "64k"] },
  opus: { type: "audio/ogg", flags: ["-f", "opus", "-page_duration", "100000"] },
  aac: { type: "audio/aac", flags: ["-f", "adts"] },
  flac: { type: "audio/flac", flags: ["-f", "flac"] },
};
type Format = keyof typeof FORMATS;

const short = z.string().trim().max(1000).nullish();
const speechSchema = z.object({
  model: short,
  input: z
    .string()
    .trim()
    .min(1, "must hold some text")
    .max(LIMITS.speechChars, `must have at most ${LIMITS.speechChars} characters`),
  voice: z.union([short, z.int().transform(String)]).optional(),
  speed: numberIn(0.25, 4).nullish(),
  response_format: z
    .string()
    .trim()
    .toLowerCase()
    .pipe(z.enum(Object.keys(FORMATS) as Format[]))
    .nullish(),
  sample_rate: integerIn(8000, 192_000).nullish(),
  stream: z.boolean().nullish(),
  stream_format: z.enum(["audio", "sse"]).nullish(),
  language: short,
  instructions: z.string().max(LIMITS.speechChars).nullish(),
  params: z.record(z.string(), z.coerce.string()).nullish(),
});
type SpeechBody = z.infer<typeof speechSchema>;

async function* encoded(
  format: Format,
  sampleRate: number,
  samples: AsyncIterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  const { flags } = FORMATS[format];
  if (format === "wav") yield wavHeader(sampleRate);
  // Left to probe, ffmpeg would wait for five seconds of sound.
  const input = ["-probesize", "32", "-f", "s16le", "-ar", String(sampleRate), "-ac", "1", "-i", "pipe:0"];
  yield* flags ? ffmpeg([...input, ...flags, "-flush_packets", "1"], samples) : samples;
}

async function* asEvents(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<object> {
  for await (const piece of pieces) yield { type: "speech.audio.delta", audio: Buffer.from(piece).toString("base64") };
  yield { type: "speech.audio.done" };
}

async function speak(context: Context, services: Services, body: SpeechBody, defaultFormat: Format): Promise<Response> {
  const format = body.response_format ?? defaultFormat;
  if (FORMATS[format].flags) requirePart("ffmpeg");
  const { workers, revision } = await mediaModel(context, services, "voice", body.model);
  const request = {
    ...defined({ language: body.language, instructions: body.instructions, params: body.params }),
    text: body.input,
    voice: body.voice || revision.voice,
    speed: body.speed ?? 1,
    sampleRate: body.sample_rate ?? (format === "pcm" ? PCM_RATE : undefined),
    scope: await scopeOf(services.db, callerOf(context)),
  };
  let sampleRate = 0;
  async function* speaking(): AsyncGenerator<Uint8Array> {
    for await (const event of services.workers.call(workers.generator, "speak", request, askerOf(context).signal)) {
      if (event.type !== "audio") continue;
      sampleRate = event.sampleRate;
      yield Buffer.from(event.pcm, "base64");
    }
    if (sampleRate === 0) throw invalid("input holds nothing that this voice can say. Send words.");
  }
  const samples = await begun(speaking());
  const headers = {
    "content-type": FORMATS[format].type,
    "content-disposition": `attachment; filename="speech.${format}"`,
  };
  // Many programs refuse a WAV file whose header does not give its length.
  if (format === "wav" && !body.stream && !body.stream_format) {
    const whole = await buffer(samples);
    return context.body(Buffer.concat([wavHeader(sampleRate, whole.length), whole]), 200, headers);
  }
  const pieces = encoded(format, sampleRate, samples);
  if (body.stream_format === "sse") {
    return streamed(context, { framing: "data", events: asEvents(pieces), failed: errorBody, close: () => undefined });
  }
  // A failure from here on breaks the connection, which is all that audio can say.
  return context.body(streamOf(pieces), 200, {
    ...headers,
    "transfer-encoding": "chunked",
    "x-accel-buffering": "no",
  });
}

export const speechRoutes = (services: Services) => [
  route("POST /v1/audio/speech", "user", "Speak a text, as MP3 unless asked otherwise")
    .body(speechSchema, "speech request")
    .gives("audio/*")
    .handle(({ context, body }) => speak(context, services, body, "mp3")),
  route("POST /v1/tts", "user", "Speak a text, as WAV unless asked otherwise")
    .body(speechSchema, "speech request")
    .gives("audio/*")
    .handle(({ context, body }) => speak(context, services, body, "wav")),
];
