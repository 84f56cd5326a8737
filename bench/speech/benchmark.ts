import { execFile } from "node:child_process";
import { openAsBlob } from "node:fs";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { wavHeader } from "../../src/audio/wav.js";
import { defaultThreads } from "../../src/server/runtime/local/machine.js";
import { childrenOf, peakMegabytes } from "../processes.js";
import { withPeerServer } from "../programs.js";
import { type BenchServer, withServer } from "../server.js";
import { alternate, ratioOf, spreadOf, timed } from "../timing.js";
import { SENTENCES, wordErrorRate } from "./sentences.js";

const [VOICE, RATE] = ["en_US-ljspeech-medium", 16_000];
const TEXT = SENTENCES.join(" ");
const CONFIGS = `[{name: ears, backend: whisper, parameters: {model: openai/whisper-tiny}}, {name: voice, backend: piper, parameters: {model: ${VOICE}}}]`;
/** Loading and a first sentence are not timed, and it pays for no HTTP. */
const PIPER_PEER = `
import sys, time, piper
voice = piper.PiperVoice.load(sys.argv[1])
list(voice.synthesize("Warming up."))
start = time.perf_counter()
sound = sum(len(chunk.audio_int16_bytes) / 2 / chunk.sample_rate for chunk in voice.synthesize(sys.argv[2]))
print((time.perf_counter() - start) / sound)`;
import { api } from "../../src/cli/client.js";

interface SpeechOptions {
  whisperServer: string;
  piperPython: string;
  rounds: number;
  minutes: number;
}

/** Of computing, for each second of sound. */
interface Factor {
  seconds: number;
}

function compared(ours: Factor[], peers: Factor[]): object {
  const factorOf = (runs: Factor[]): number => spreadOf(runs.map(({ seconds }) => seconds)).median;
  return { realTimeFactor: factorOf(ours), peerRealTimeFactor: factorOf(peers), speedup: ratioOf(ours, peers) };
}

async function transcribe(url: string, path: string): Promise<string> {
  const body = new FormData();
  for (const [name, value] of Object.entries({ language: "en", response_format: "text" })) body.set(name, value);
  body.set("file", await openAsBlob(path), "speech.wav");
  const response = await fetch(url, { method: "POST", body });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

async function measure({ client, data, pid }: BenchServer, options: SpeechOptions): Promise<object> {
  const speak = async (more: object): Promise<Buffer> =>
    Buffer.from(await (await client.request(api.v1.tts.$post, { json: { input: TEXT, ...more } })).arrayBuffer());
  const pcm = await speak({ response_format: "pcm", sample_rate: RATE });
  const [soundSeconds, route] = [pcm.length / 2 / RATE, `${client.url}/v1/audio/transcriptions`];
  const recording = async (repeats: number): Promise<string> => {
    const path = join(data, `${repeats}.wav`);
    await writeFile(path, [wavHeader(RATE, repeats * pcm.length), ...Array<Buffer>(repeats).fill(pcm)]);
    return path;
  };
  const voices = await alternate<[Factor, Factor]>(options.rounds, [
    async () => {
      const { result: wav, seconds } = await timed(() => speak({}));
      return { seconds: seconds / (wav.length / wav.readUInt32LE(28)) };
    },
    async () => ({
      seconds: Number(
        (
          await promisify(execFile)(options.piperPython, [
            "-c",
            PIPER_PEER,
            join(data, "models", `${VOICE}.onnx`),
            TEXT,
          ])
        ).stdout,
      ),
    }),
  ]);

  const short = await recording(1);
  const wordErrors = wordErrorRate(TEXT, await transcribe(route, short));
  const [artifact = ""] = await readdir(join(data, "artifacts"));
  const flags = ["--threads", String(defaultThreads()), "--flash-attn", "--beam-size", "1"];
  const hearing = (url: string) => async () => ({
    seconds: (await timed(() => transcribe(url, short))).seconds / soundSeconds,
  });
  const ears = await withPeerServer(
    options.whisperServer,
    ["--model", join(data, "artifacts", artifact), ...flags],
    ({ url }) => alternate<[Factor, Factor]>(options.rounds, [hearing(route), hearing(`${url}/inference`)]),
  );
  const peaks = (): object => ({
    server: peakMegabytes(pid),
    worker: peakMegabytes(childrenOf(pid, "media").at(-1) as number),
  });
  const recordings: Record<string, object> = {};
  for (const minutes of [1, options.minutes / 3, options.minutes]) {
    const repeats = Math.ceil((60 * minutes) / soundSeconds);
    const path = await recording(repeats);
    const { result: heard, seconds } = await timed(() => transcribe(route, path));
    recordings[`${Math.round((repeats * soundSeconds) / 60)} minutes`] = {
      seconds,
      wordErrors: wordErrorRate(`${TEXT} `.repeat(repeats), heard),
      peakMegabytes: peaks(),
    };
  }
  return { soundSeconds, piper: compared(...voices), whisper: { ...compared(...ears), wordErrors }, recordings };
}

export function benchmarkSpeech(options: SpeechOptions): Promise<object> {
  return withServer(async (server) => {
    await mkdir(join(server.data, "models"), { recursive: true });
    await writeFile(join(server.data, "models", "speech.yaml"), CONFIGS);
    return measure(server, options);
  });
}
