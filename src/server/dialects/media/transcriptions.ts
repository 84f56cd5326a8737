import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import type { Context } from "hono";
import { z } from "zod";
import { languageCode } from "../../../audio/languages.js";
import { numberIn, validate } from "../../../input/validation.js";
import { askerOf, callerOf } from "../../accounts/identify.js";
import { route } from "../../accounts/route.js";
import { scopeOf } from "../../chat/scopes.js";
import { errorBody } from "../../http/errors.js";
import { begun, streamed } from "../../http/streams.js";
import type { Services } from "../services.js";
import { mediaModel } from "./model.js";
import { deltas, formatted, type Transcript, TRANSCRIPT_FORMATS, transcriptSchema } from "./transcript-formats.js";
import { receiveUpload } from "./upload.js";

/** Whisper reads only the last 224 tokens. */
const MAX_PROMPT_CHARS = 10_000;

const granularity = z.enum(["segment", "word"]);
const transcriptionSchema = z.object({
  model: z.string().trim().optional(),
  language: z.string().default(""),
  prompt: z.string().max(MAX_PROMPT_CHARS).optional(),
  response_format: z.string().trim().toLowerCase().pipe(z.enum(TRANSCRIPT_FORMATS)).default("verbose_json"),
  temperature: z.coerce.number().pipe(numberIn(0, 1)).optional(),
  translate: z.stringbool().default(false),
  stream: z.stringbool().default(false),
  timestamp_granularities: granularity.optional(),
  "timestamp_granularities[]": z.array(granularity).default([]),
});

async function transcribe(
  context: Context,
  services: Services,
  alwaysTranslates: boolean,
): Promise<Response | z.infer<typeof transcriptSchema>> {
  const folder = await mkdtemp(join(services.blobs.uploadsFolder, "audio-"));
  const erase = (): Promise<void> => rm(folder, { recursive: true, force: true });
  let isStreaming = false;
  try {
    const { path, fields } = await receiveUpload(context, join(folder, "upload"), services.maxUploadBytes);
    const given = Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== ""));
    const body = validate(transcriptionSchema, given, "transcription request");
    const request = {
      path,
      language: languageCode(body.language),
      prompt: body.prompt,
      temperature: body.temperature,
      translates: alwaysTranslates || body.translate,
      withWords: [body.timestamp_granularities, ...body["timestamp_granularities[]"]].includes("word"),
      scope: await scopeOf(services.db, callerOf(context)),
    };
    const { workers } = await mediaModel(context, services, "transcriber", body.model);
    const events = await begun(
      services.workers.call(workers.generator, "transcribe", request, askerOf(context).signal),
    );
    if ((isStreaming = body.stream)) {
      const close = (): void => void erase();
      return streamed(context, { framing: "data", events: deltas(events), failed: errorBody, close });
    }
    const task = request.translates ? "translate" : "transcribe";
    const transcript: Transcript = { type: "heard", seconds: 0, segments: [], task };
    for await (const event of events) {
      if (event.type === "segment") transcript.segments.push(event);
      if (event.type === "heard") Object.assign(transcript, event);
    }
    if (transcript.warning) context.header("x-paddock-warning", transcript.warning);
    const answer = formatted(body.response_format, transcript);
    return typeof answer === "string" ? context.text(answer) : answer;
  } finally {
    if (!isStreaming) await erase();
  }
}

export const transcriptionRoutes = (services: Services) => [
  route("POST /v1/audio/transcriptions", "user", "Write down what a recording says")
    .with({ form: transcriptionSchema })
    .returns(transcriptSchema)
    .gives("text/*")
    .handle(({ context }) => transcribe(context, services, false)),
  route("POST /v1/audio/translations", "user", "Write it down in English")
    .with({ form: transcriptionSchema })
    .returns(transcriptSchema)
    .gives("text/*")
    .handle(({ context }) => transcribe(context, services, true)),
];
