import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { fixture, scratch } from "../../../../test/support/fixtures.js";
import { all } from "../../../../test/support/folder.js";
import { Recording } from "./decode.js";
import { atRate, Resampler } from "./resampler.js";
import { windowsOf } from "./windows.js";

const FORMATS = ["wav", "mp3", "flac", "ogg", "opus"];
const folder = scratch();
const tone = (hertz, rate, length = rate) =>
  Float32Array.from({ length }, (_, at) => Math.sin((2 * Math.PI * hertz * at) / rate));
const power = (samples) => samples.reduce((sum, each) => sum + each * each, 0) / samples.length;
const bytesOf = (format) => readFileSync(fixture(`audio/tone.${format}`));

async function read(bytes) {
  writeFileSync(join(folder, "upload"), bytes);
  const recording = await Recording.open(join(folder, "upload"));
  const samples = (await all(atRate(recording.sounds(), 16_000))).flatMap((sound) => [...sound.samples]);
  return { samples, isCutShort: await recording.isCutShort() };
}

test.each(FORMATS)("%s gives the tone that ffmpeg wrote, whatever its rate and channels", async (format) => {
  const { samples, isCutShort } = await read(bytesOf(format));
  const middle = samples.slice(4000, 12_000);
  expect(samples.length / 16_000).toBeCloseTo(1, 1);
  expect(middle.filter((each, at) => each < 0 && middle[at + 1] >= 0).length / 440).toBeCloseTo(0.5, 2);
  expect(power(middle)).toBeCloseTo(0.125, 1);
  expect(isCutShort).toBe(false);
});

test.each(FORMATS)("%s that lacks its end gives what is there, and says so", async (format) => {
  const { samples, isCutShort } = await read(bytesOf(format).subarray(0, 0.85 * bytesOf(format).length));
  expect([samples.length > 2000, samples.length < 15_000, isCutShort]).toEqual([true, true, true]);
});

test("damaged files give finite samples or a refusal", async () => {
  const damage = fc.array(fc.tuple(fc.nat(200), fc.nat(255)), { maxLength: 6 });
  const property = fc.asyncProperty(
    fc.constantFrom(...FORMATS),
    damage,
    fc.nat(6000),
    async (format, changes, length) => {
      const bytes = bytesOf(format).subarray(0, length);
      for (const [at, value] of changes) bytes[at] = value;
      await read(bytes).then(
        ({ samples }) => expect(samples.every(Number.isFinite)).toBe(true),
        (error) => expect(error.code, error.stack).toMatch(/^(invalid_request|not_implemented)$/),
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 40 });
});

test("a tone is the same tone at any rate, however its samples arrive", () => {
  const rate = fc.constantFrom(8000, 11_025, 16_000, 22_050, 24_000, 44_100, 48_000, 12_345);
  const property = fc.property(rate, rate, fc.integer({ min: 1, max: 900 }), (from, to, piece) => {
    const [input, resampler, output] = [tone(1000, from, 3000), new Resampler(from, to), []];
    for (let at = 0; at < input.length; at += piece) output.push(...resampler.push(input.subarray(at, at + piece)));
    output.push(...resampler.end());
    expect(output).toHaveLength(Math.ceil((3000 * to) / from));
    const wanted = tone(1000, to, output.length);
    expect(power(output.map((each, at) => each - wanted[at]).slice(120, -120))).toBeLessThan(1e-5);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test("what the lower rate cannot hold is removed, not folded back", () => {
  expect(power(new Resampler(48_000, 16_000).push(tone(10_000, 48_000)).slice(100))).toBeLessThan(1e-5);
});

test("windows lose no sample, and end in a pause", async () => {
  const samples = tone(440, 16_000, 70 * 16_000).fill(0, 26 * 16_000, 26.4 * 16_000);
  const spans = [];
  for await (const each of windowsOf([{ samples }])) {
    const first = Math.round(each.start * 16_000);
    expect(each.samples.every((value, at) => value === samples[first + at])).toBe(true);
    spans.push(each.samples.length);
  }
  expect(spans[0] / 16_000).toBeCloseTo(26.3, 1);
  expect([Math.max(...spans) <= 30 * 16_000, spans.reduce((sum, each) => sum + each)]).toEqual([true, samples.length]);
});

test("a recording that states more than eight hours is refused before any of it is decoded", async () => {
  const flac = bytesOf("flac");
  const open = (hours) => {
    flac.writeUInt32BE(hours * 3600 * (flac.readUInt32BE(18) >>> 12), 22);
    writeFileSync(join(folder, "long"), flac);
    return Recording.open(join(folder, "long"));
  };
  await expect(open(8)).resolves.toBeInstanceOf(Recording);
  await expect(open(8.25)).rejects.toThrow(/longer than 8 hours/);
});
