// Not test/support/fixtures.ts, which loads only inside Vitest.
import assert from "node:assert";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, basename } from "node:path/posix";
import { planConversion } from "../../src/checkpoint/plan.js";
import { layOutGguf } from "../../src/worker/convert/gguf-header.js";

const FIXTURES = new URL("../fixtures/", import.meta.url);
export const readFixture = (path) => readFileSync(new URL(path, FIXTURES));
export const sampleOf = (kind, content) => ({
  kind,
  bytes: Buffer.from(typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content)),
});

const namesIn = (folder) => readdirSync(new URL(folder, FIXTURES)).sort();
const BASES = { "sources/lora": "tiny-llama", "sources/lora-on-conv1d": "tiny-gpt2" };
/** Each tiny checkpoint's files, by its folder. */
export const FOLDERS = new Map(
  [...namesIn("."), ...namesIn("families").map((name) => `families/${name}`)]
    .filter((folder) => !folder.includes(".") && existsSync(new URL(`${folder}/config.json`, FIXTURES)))
    .concat(Object.keys(BASES))
    .map((folder) => [
      folder,
      Object.fromEntries(namesIn(folder).map((name) => [name, readFixture(`${folder}/${name}`)])),
    ]),
);

/** Samples of the checkpoints' files with such names. The kind is the file's path. */
export const samplesNamed = (pattern) =>
  [...FOLDERS].flatMap(([folder, files]) =>
    Object.entries(files).flatMap(([name, bytes]) =>
      pattern.test(name) ? [{ kind: `${folder}/${name}`, bytes }] : [],
    ),
  );

/** Holds files in memory. One in `sizes` goes on with zeros, which stand in for its weights. */
export function readerOf(files, sizes = {}) {
  const reader = {
    name: "fuzzed",
    sizes: new Map(Object.entries(files).map(([name, { length }]) => [name, sizes[name] ?? length])),
    async read(file, offset, length) {
      assert(offset >= 0 && length >= 0 && offset + length <= reader.sizes.get(file), "a read outside the file");
      return Buffer.concat([files[file].subarray(offset, offset + length)], length);
    },
  };
  return reader;
}

/** Above any tiny model's weights. Some files get none, so that a header can be cut short. */
export const withWeights = ({ length }) => (length % 16 === 15 ? length : length + 2 ** 20);

export function requireSane({ parameters, contextTokens, kvBytesPerToken, stateBytes = 0, weightBytes }) {
  const numbers = { parameters, contextTokens, kvBytesPerToken, stateBytes, ...weightBytes };
  for (const [name, value] of Object.entries(numbers)) assert(value >= 0 && value < Infinity, `${name} is ${value}`);
}

/** Plans the checkpoint that the file `kind` is in, with `bytes` in its place, and writes the GGUF's header. */
export async function planWith({ kind, bytes }, size = bytes.length) {
  const [folder, name] = [dirname(kind), basename(kind)];
  const files = { ...FOLDERS.get(folder), [name]: bytes };
  if (name === "pytorch_model.bin") delete files["model.safetensors"];
  const base = BASES[folder] && readerOf(FOLDERS.get(BASES[folder]));
  const { summary, metadata, tensors, typeOf } = await planConversion(
    Object.assign(readerOf(files, { [name]: size }), { base }),
  );
  requireSane(summary);
  const entries = tensors.map((tensor) => ({ name: tensor.name, shape: tensor.shape, type: typeOf(tensor, "Q8_0") }));
  return { metadata, entries, header: layOutGguf(metadata, entries).header };
}
