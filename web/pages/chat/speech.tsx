import { type ReactNode, useEffect, useRef, useState } from "react";
import { toInt16, wavHeader } from "../../../src/audio/wav.js";
import { ApiError, call, request, toApiError, api } from "../../lib/api.js";

const SAMPLE_RATE = 16_000;

interface Reporting {
  model: string;
  onError: (error: ApiError | undefined) => void;
}

/** Browsers record webm or mp4, which the server reads only with ffmpeg. */
async function asWav(recorded: Blob): Promise<Blob> {
  const sound = await new OfflineAudioContext(1, 1, SAMPLE_RATE)
    .decodeAudioData(await recorded.arrayBuffer())
    .catch(() => {
      throw new ApiError("invalid_request", "Nothing was recorded. Speak, then press Done.");
    });
  const samples = toInt16(sound.getChannelData(0));
  return new Blob([wavHeader(SAMPLE_RATE, samples.byteLength), samples]);
}

async function openMicrophone(): Promise<MediaStream> {
  try {
    return await navigator.mediaDevices.getUserMedia({ audio: true });
  } catch {
    throw new ApiError(
      "forbidden",
      "The browser gives no microphone. Allow it for this page, which must be on HTTPS or localhost.",
    );
  }
}

/** Runs one thing at a time, until it is stopped or the page is left. */
function useStoppable(
  onError: Reporting["onError"],
): [running: AbortController | undefined, start: (work: (stop: AbortSignal) => Promise<void>) => void] {
  const [running, setRunning] = useState<AbortController>();
  const latest = useRef<AbortController>(undefined);
  useEffect(() => () => latest.current?.abort(), []);
  function start(work: (stop: AbortSignal) => Promise<void>): void {
    const stop = (latest.current = new AbortController());
    setRunning(stop);
    onError(undefined);
    void work(stop.signal)
      .catch((error: unknown) => onError(toApiError(error)))
      .finally(() => setRunning(undefined));
  }
  return [running, start];
}

export function Microphone({ model, onError, onText }: Reporting & { onText: (text: string) => void }): ReactNode {
  const [running, start] = useStoppable(onError);
  const [isListening, setListening] = useState(false);
  async function dictate(stop: AbortSignal): Promise<void> {
    const recorder = new MediaRecorder(await openMicrophone());
    const recorded = await new Promise<Blob>((resolve) => {
      recorder.ondataavailable = ({ data }) => resolve(data);
      stop.onabort = () => recorder.stop();
      recorder.start();
      setListening(true);
      if (stop.aborted) recorder.stop();
    });
    setListening(false);
    for (const track of recorder.stream.getTracks()) track.stop();
    const body = new FormData();
    body.set("model", model);
    body.set("file", await asWav(recorded), "speech.wav");
    const { text } = await call(api.v1.audio.transcriptions.$post, { body });
    if (text === "") {
      throw new ApiError("invalid_request", "No speech was heard. Check the microphone, then try again.");
    }
    onText(text);
  }
  return (
    <button
      type="button"
      aria-disabled={running && !isListening}
      onClick={() => (running ? running.abort() : start(dictate))}
    >
      {isListening ? "Done" : running ? "Wait…" : "Microphone"}
    </button>
  );
}

export function ReadAloud({ model, onError, text }: Reporting & { text: string }): ReactNode {
  const [running, start] = useStoppable(onError);
  async function play(signal: AbortSignal): Promise<void> {
    const speakers = new AudioContext();
    try {
      const response = await request(api.v1.audio.speech.$post, {
        json: { model, input: text, response_format: "wav" },
        signal,
      });
      const source = new AudioBufferSourceNode(speakers, {
        buffer: await speakers.decodeAudioData(await response.arrayBuffer()),
      });
      signal.throwIfAborted();
      source.connect(speakers.destination);
      source.start();
      await new Promise((resolve) => (source.onended = signal.onabort = resolve));
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      await speakers.close();
    }
  }
  return (
    <button className="quiet" onClick={() => (running ? running.abort() : start(play))}>
      {running ? "Stop reading" : "Read aloud"}
    </button>
  );
}
