import { z } from "zod";
import { languageName } from "../../../audio/languages.js";
import type { TranscriptEvent } from "../../../protocol/backends.js";
import type { Operations } from "../../../protocol/worker.js";

type TranscriptSegment = Extract<TranscriptEvent, { type: "segment" }>;
export type Transcript = Extract<TranscriptEvent, { type: "heard" }> & { segments: TranscriptSegment[]; task: string };

export const TRANSCRIPT_FORMATS = ["verbose_json", "json", "text", "srt", "vtt", "lrc"] as const;

const timed = z.object({ start: z.number(), end: z.number() });
/** `json` has the first three, and `verbose_json` all. */
export const transcriptSchema = z.object({
  text: z.string(),
  usage: z.object({ type: z.string(), seconds: z.number() }),
  warnings: z.array(z.string()).optional(),
  task: z.string().optional(),
  language: z.string().optional(),
  duration: z.number().optional(),
  segments: z.array(timed.extend({ id: z.number(), text: z.string(), tokens: z.array(z.number()) })).optional(),
  words: z.array(timed.extend({ word: z.string() })).optional(),
});

const textOf = (segments: readonly TranscriptSegment[]): string =>
  segments
    .map(({ text }) => text)
    .join("")
    .trim();
/** A cue ends at an empty line, and an arrow would start another. */
const cueOf = ({ text }: TranscriptSegment): string =>
  text
    .trim()
    .replace(/\s*\n\s*/g, " ")
    .replaceAll("-->", "→");
const clock = (seconds: number): string => new Date(Math.round(1000 * seconds)).toISOString().slice(11, 23);
const span = ({ start, end }: TranscriptSegment): string => `${clock(start)} --> ${clock(end)}`;
const minutes = ({ start }: TranscriptSegment): string =>
  `${String(Math.floor(start / 60)).padStart(2, "0")}:${clock(start).slice(6, 11)}`;
const asMarkup = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** Text for the formats that are not JSON. */
export function formatted(
  format: (typeof TRANSCRIPT_FORMATS)[number],
  { segments, task, language, seconds, warning }: Transcript,
): string | z.infer<typeof transcriptSchema> {
  const brief = {
    text: textOf(segments),
    usage: { type: "duration", seconds: Math.ceil(seconds) },
    warnings: warning ? [warning] : undefined,
  };
  const words = segments
    .flatMap((segment) => segment.words ?? [])
    .map(({ text, start, end }) => ({ word: text.trim(), start, end }));
  switch (format) {
    case "json":
      return brief;
    case "text":
      return `${brief.text}\n`;
    case "srt":
      return segments
        .map((each, index) => `${index + 1}\n${span(each).replaceAll(".", ",")}\n${cueOf(each)}\n\n`)
        .join("");
    case "vtt":
      return `WEBVTT\n\n${segments.map((each) => `${span(each)}\n${asMarkup(cueOf(each))}\n\n`).join("")}`;
    case "lrc":
      return segments.map((each) => `[${minutes(each)}]${cueOf(each)}\n`).join("");
    case "verbose_json":
      return {
        task,
        language: language ? languageName(language) : "unknown",
        duration: seconds,
        ...brief,
        segments: segments.map(({ start, end, text }, id) => ({ id, start, end, text, tokens: [] })),
        words: words.length > 0 ? words : undefined,
      };
  }
}

/** The events of a streamed transcript. */
export async function* deltas(
  events: AsyncIterable<Operations["transcribe"]["event"]>,
): AsyncGenerator<object | string> {
  const segments: TranscriptSegment[] = [];
  for await (const event of events) {
    if (event.type === "segment") {
      yield { type: "transcript.text.delta", delta: segments.push(event) > 1 ? event.text : event.text.trimStart() };
    }
    if (event.type === "heard") {
      yield { type: "transcript.text.done", text: textOf(segments), warnings: event.warning && [event.warning] };
    }
  }
  yield "[DONE]";
}
