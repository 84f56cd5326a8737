// Real Whisper and a real Piper voice. It needs espeak-ng, ffmpeg and ONNX Runtime.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { launchChromium } from "../../bench/chromium.js";
import { modelFolder } from "../../bench/models.js";
import { childrenOf } from "../../bench/processes.js";
import { SENTENCES, wordErrorRate } from "../../bench/speech/sentences.js";
import { wavHeader } from "../../src/audio/wav.js";
import { button, review } from "../support/browser.js";
import { otherEngines } from "../support/conda.js";
import { fixture, scratch } from "../support/fixtures.js";
import { all } from "../support/folder.js";
import { convertFolder } from "../support/native.js";
import { paddock, serve } from "../support/processes.js";

const [folder, data, cwd] = [scratch(), scratch(), scratch()];
let server;

const run = (...args) => paddock(args, { cwd, env: { PADDOCK_URL: server.url } });
const speak = async (input, more) =>
  Buffer.from(
    await (await server.openai.audio.speech.create({ model: "tts-1", voice: "alloy", input, ...more })).arrayBuffer(),
  );
const hear = (bytes, more) =>
  server.openai.audio.transcriptions.create({ model: "whisper-1", file: new File([bytes], "a"), ...more });
const english = { language: "en" };

beforeAll(async () => {
  writeFileSync(join(folder, "ears.yaml"), "backend: whisper\nparameters: {model: openai/whisper-tiny}");
  server = await serve(["--data", data, "--models-path", folder]);
  expect(await run("models", "install", "en_US-ljspeech-medium")).toMatchObject({ code: 0 });
});

test("twenty sentences come back with under 10% word errors, and as transformers hears them", async () => {
  const [heard, paths] = [[], []];
  for (const sentence of SENTENCES) {
    const mp3 = await speak(sentence);
    expect(mp3.toString("latin1", 0, 3)).toBe("ID3");
    heard.push((await hear(mp3, english)).text);
    paths.push(join(cwd, `${paths.length}.pcm`));
    execFileSync("ffmpeg", ["-v", "error", "-i", "-", "-ar", "16000", "-f", "s16le", paths.at(-1)], { input: mp3 });
  }
  const reference = execFileSync(
    otherEngines()("python"),
    [fixture("transcribe.py"), await modelFolder("openai/whisper-tiny"), ...paths],
    { encoding: "utf8", stdio: "pipe" },
  );
  const [errors, differences] = [SENTENCES.join(" "), reference].map((text) => wordErrorRate(text, heard.join(" ")));
  console.log({ errors, differences });
  expect(errors).toBeLessThan(0.1);
  expect(differences).toBeLessThan(0.04);
});

test("every format that is spoken is heard, as are m4a and webm", async () => {
  const wav = await speak("Good morning, everyone.", { response_format: "wav" });
  const others = ["m4a", "webm"].map((format) => {
    execFileSync("ffmpeg", ["-v", "error", "-i", "-", "-ac", "2", join(cwd, `a.${format}`)], { input: wav });
    return readFileSync(join(cwd, `a.${format}`));
  });
  for (const response_format of ["opus", "aac", "flac"]) {
    others.push(await speak("Good morning, everyone.", { response_format }));
  }
  for (const bytes of [wav, ...others]) expect((await hear(bytes, english)).text).toMatch(/morning|everyone/i);
  await expect(hear(others[0].subarray(0, 2000))).rejects.toThrow(/^400 The file cannot be read as m4a/);
});

test("speech streams by sentence and follows speed, and a long one is heard with its times", async () => {
  const input = SENTENCES.slice(0, 12).join(" ");
  const response = await server.openai.audio.speech.create({
    model: "tts-1",
    voice: "alloy",
    input,
    response_format: "pcm",
    stream_format: "sse",
  });
  const pieces = [...(await response.text()).matchAll(/"audio":"(.*?)"/g)].map(([, audio]) =>
    Buffer.from(audio, "base64"),
  );
  expect(pieces.length).toBeGreaterThanOrEqual(12);
  expect((await speak(SENTENCES[0], { response_format: "pcm", speed: 2 })).length / pieces[0].length).toBeLessThan(0.8);

  const wav = Buffer.concat([wavHeader(24_000), ...pieces]);
  const { text, language, duration, words } = await hear(wav, { timestamp_granularities: ["word"] });
  expect([language, wordErrorRate(input, text) < 0.15]).toEqual(["english", true]);
  expect(duration).toBeCloseTo(wav.length / 48_000, 1);
  expect(duration - words.at(-1).end).toBeLessThan(1.5);
  expect((await all(hear(wav, { ...english, stream: true }))).at(-1)).toMatchObject({
    type: "transcript.text.done",
    text: expect.stringMatching(/afternoon|snow/),
  });
});

test("empty, silent, truncated and non-audio uploads get a clear answer from a worker that lives on", async () => {
  const wav = await speak(SENTENCES[0], { response_format: "wav" });
  await hear(wav, english);
  const workers = childrenOf(server.child.pid, "media");
  await expect(hear("")).rejects.toThrow(/^400 The file is empty/);
  await expect(hear("%PDF-1.7\n")).rejects.toThrow(/^400 The file is application\/pdf/);
  await expect(hear(wav.subarray(0, 30))).rejects.toThrow(/^400 .*cut short/);
  const abandoned = await server.openai.audio.speech.create({
    model: "tts-1",
    voice: "alloy",
    input: SENTENCES.join(" "),
  });
  await abandoned.body.cancel();
  await expect(speak("…")).rejects.toThrow(/^400 input holds nothing/);
  expect(await hear(Buffer.concat([wavHeader(8000), Buffer.alloc(80_000)]))).toMatchObject({
    text: "",
    duration: 5,
    segments: [],
  });
  expect(await hear(wav.subarray(0, wav.length / 2), english)).toMatchObject({
    text: expect.stringMatching(/light|house|keep/i),
    warnings: [expect.stringMatching(/cut short/)],
  });
  expect([workers.length, childrenOf(server.child.pid, "media")]).toEqual([2, workers]);
});

test("the commands speak and transcribe, and a ggml file with no config answers too", async () => {
  symlinkSync(join(data, "artifacts", readdirSync(join(data, "artifacts"))[0]), join(folder, "ggml-tiny.bin"));
  expect((await run("speak", SENTENCES[19], "--out", "thanks.mp3")).stdout).toBe("Wrote thanks.mp3\n");
  expect((await run("speak", "Again", "--out", "thanks.mp3")).stderr).toMatch(/exists/);
  expect(
    (await run("transcribe", "thanks.mp3", "--model", "ggml-tiny", "--format", "srt", "--translate")).stdout,
  ).toMatch(/^1\n00:00:00,000 --> .*\n.*(Thank|wonderful)/);
});

test("the console's chat takes dictation, and reads a reply aloud", async () => {
  symlinkSync(await convertFolder(fixture("tiny-llama")), join(folder, "llama.gguf"));
  writeFileSync(
    join(folder, "chat.yaml"),
    `parameters: {model: llama.gguf}\ngrammar: 'root ::= "Hello there, and welcome to the lighthouse."'`,
  );
  writeFileSync(join(cwd, "said.wav"), await speak("Thank you for calling.", { response_format: "wav" }));
  const browser = await launchChromium([
    "--use-fake-ui-for-media-stream",
    "--use-fake-device-for-media-stream",
    `--use-file-for-fake-audio-capture=${join(cwd, "said.wav")}`,
  ]);
  try {
    const page = Object.assign(await browser.newPage(), { faults: [] });
    await page.goto(`${server.url}/#/chat`);
    await button(page, "Microphone").click();
    await button(page, "Done").waitFor();
    // The recording takes as long as it takes to say.
    await page.waitForTimeout(3500);
    await button(page, "Done").click();
    await expect.poll(() => page.getByLabel("Write a message").inputValue()).toMatch(/thank|calling/i);
    await button(page, "Send").click();
    const [spoken] = await Promise.all([page.waitForResponse(/audio\/speech/), button(page, "Read aloud").click()]);
    expect([spoken.status(), spoken.request().postDataJSON().input]).toEqual([
      200,
      "Hello there, and welcome to the lighthouse.",
    ]);
    await button(page, "Read aloud").waitFor();
    expect((await page.getByRole("alert").allTextContents()).join("")).toBe("");
    await review(page, "speech");
  } finally {
    await browser.close();
  }
});
