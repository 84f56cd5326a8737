// Whatever a file holds, its reader gives a named error, or tensors that lie inside it.
import { readFileSync } from "node:fs";
import { gguf } from "@huggingface/gguf";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fixture, variant, withConfig } from "../../test/support/fixtures.js";
import { convertFolder, planFolder } from "../../test/support/native.js";
import { layOutGguf } from "../worker/convert/gguf-header.js";
import { PaddockError } from "../errors/errors.js";
import { f32, storedBytes, TENSOR_TYPES, text } from "./gguf-types.js";
import { readGgufHeader } from "./gguf/header.js";
import { planGguf } from "./gguf/plan.js";
import { schemeFromModelFile } from "./tokenizer/sentencepiece-file.js";
import { readSafetensorsHeader } from "./weights/safetensors.js";
import { spanOf } from "./weights/stored-tensor.js";
import { readTorchHeader } from "./weights/torch.js";

/** Past its `bytes`, the file is zeros. `bytesRead` bounds both a reader's time and its memory. */
function readerOf(bytes, size = bytes.length) {
  const reader = {
    name: "test",
    sizes: new Map([["m", size]]),
    bytesRead: 0,
    async read(_, offset, length) {
      if (!(offset >= 0 && length >= 0 && offset + length <= size)) throw new RangeError("A read outside the file");
      reader.bytesRead += length;
      return Buffer.concat([bytes.subarray(offset, offset + length)], length);
    },
  };
  return reader;
}

/** Bytes that are changed within `regions`, among them some that make a length huge, and sometimes a cut. */
function damaged(original, regions) {
  const offset = fc.oneof(...regions.map(([min, end]) => fc.integer({ min, max: end - 1 })));
  const byte = fc.oneof(fc.nat(255), fc.integer({ min: 48, max: 57 }), fc.constantFrom(0, 0x7f, 0xff));
  const changes = fc.array(fc.tuple(offset, byte, fc.constantFrom(1, 1, 1, 4, 8)), { maxLength: 3 });
  const cut = fc.oneof({ arbitrary: fc.constant(undefined), weight: 6 }, offset, fc.nat(original.length));
  return fc.tuple(changes, cut).map(([changes, length]) => {
    const bytes = Buffer.from(original);
    for (const [start, value, count] of changes) bytes.subarray(start, start + count).fill(value);
    return bytes.subarray(0, length);
  });
}

function expectNamed(error) {
  if (!(error instanceof PaddockError)) throw error;
  expect(["corrupt_model", "unsupported_model"]).toContain(error.code);
}

const safetensors = readFileSync(fixture("tiny-gpt2/model.safetensors"));
const zipped = readFileSync(fixture("sources/tiny-gpt2.bin"));
const legacy = readFileSync(fixture("sources/tiny-reward-2.legacy.bin"));
const ggufPath = await convertFolder(fixture("tiny-gpt2"), "Q8_0");
const ggufBytes = readFileSync(ggufPath);
const [tensorList, ggufData] = [
  ggufBytes.indexOf("token_embd.weight") - 8,
  Number((await gguf(ggufPath, { allowLocalFile: true })).tensorDataOffset),
];
const ggufTensors = async (reader) => (await planGguf(reader)).tensors.map(({ parts }) => parts[0]);

test.each([
  ["safetensors", readSafetensorsHeader, safetensors, [0, 8], [8, 8 + Number(safetensors.readBigUInt64LE())]],
  [
    "zipped pickle",
    readTorchHeader,
    zipped,
    [0, zipped.indexOf("PK\x03", 4)],
    [zipped.indexOf("PK\x01\x02"), zipped.length],
  ],
  ["older pickle", readTorchHeader, legacy, [0, 200], [0, legacy.lastIndexOf("e.", 8000)]],
  ["GGUF", ggufTensors, ggufBytes, [0, 24], [24, 600], [0, tensorList], [tensorList, ggufData]],
])("any damage to a %s file", async (_, read, original, ...regions) => {
  const outcomes = new Set();
  await fc.assert(
    fc.asyncProperty(damaged(original, regions), async (bytes) => {
      const reader = readerOf(bytes);
      const tensors = await read(reader, "m").catch(expectNamed);
      outcomes.add(Boolean(tensors));
      expect(reader.bytesRead).toBeLessThanOrEqual(4 * original.length);
      const outside = tensors?.find(
        (each) =>
          each.dtype in TENSOR_TYPES &&
          !((each.zipEntry ?? 0) + each.offset + storedBytes(each.dtype, spanOf(each)) <= bytes.length),
      );
      expect(outside).toBeUndefined();
    }),
    { numRuns: 300 },
  );
  expect(outcomes.size).toBe(2);
});

test("any damage to a SentencePiece file", () => {
  const original = readFileSync(fixture("families/tokenizers/sentencepiece-file/tokenizer.model"));
  fc.assert(
    fc.property(damaged(original, [[0, original.length]]), (bytes) => {
      try {
        expect(schemeFromModelFile("m", bytes, { config: {} }).pieces.length).toBeLessThan(bytes.length);
      } catch (error) {
        expectNamed(error);
      }
    }),
  );
});

describe("a pickle", () => {
  const MAGIC = "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
  const readState = (state) => readTorchHeader(readerOf(Buffer.from(`${MAGIC}K\x01.}.${state}.].`, "latin1")), "m");

  test("of any instructions", async () => {
    const instruction = fc.constantFrom(
      ..."(N}])tRQabesu\x85\x86\x87\x88\x93\x94",
      ...["K\x02", "J\xff\xff\xff\xff", "\x8a\x00", "q\x00", "h\x00", "h\x01", "U\x07storage", "U\x010"],
      ...["collections\nOrderedDict", "torch\nFloatStorage", "torch._utils\n_rebuild_tensor_v2"].map(
        (name) => `c${name}\n`,
      ),
    );
    await fc.assert(
      fc.asyncProperty(fc.array(instruction, { maxLength: 12 }), async (program) => {
        expect((await readState(`}NNN${program.join("")}`).catch(expectNamed)) ?? []).toEqual([]);
      }),
      { numRuns: 600 },
    );
  });

  test.each([
    ["that would run code", "cbuiltins\nprint\nU\x02hi\x85R", /refers to "builtins.print", and paddock never runs/],
    ["of a whole model", "U\x08torch.nnU\x06Linear\x93", /refers to "torch.nn.Linear".*Save the model's state dict/],
    ["of a training checkpoint", "}U\x05epochK\x03s", /"epoch" in m is not a tensor/],
    ["that never ends", "N".repeat(2e6), /more than 2000000 instructions/],
  ])("%s is refused", async (_, state, message) => {
    await expect(readState(state)).rejects.toThrow(message);
  });
});

test("a GGUF that promises endless strings is refused, having read no more than the limit", async () => {
  const bytes = Buffer.from(ggufBytes.subarray(0, ggufBytes.indexOf("tokenizer.ggml.tokens") + 21 + 16));
  bytes.writeBigUInt64LE(2n ** 60n, bytes.length - 8);
  const reader = readerOf(bytes, 2 ** 40);
  await expect(readGgufHeader(reader, "m")).rejects.toThrow(/past the limit of 64000000 bytes/);
  expect(reader.bytesRead).toBeLessThanOrEqual(64e6);
});

test.each([-1, 0.5, NaN, Infinity])(
  "a GGUF whose size is %d is refused, and not given to the memory planner",
  async (size) => {
    const metadata = { "general.architecture": text("llama"), "llama.block_count": f32(size) };
    const { header, fileBytes } = layOutGguf(metadata, [{ name: "a", shape: [1], type: "F32" }]);
    await expect(planGguf(readerOf(header, fileBytes))).rejects.toThrow(
      `llama.block_count is ${size}, which is no size`,
    );
  },
);

test("a SentencePiece file of endless empty pieces is refused", () => {
  const bytes = Buffer.alloc(20e6, "\n\0");
  expect(() => schemeFromModelFile("m", bytes, { config: {} })).toThrow(/more than 1048576 pieces/);
});

const splitBy = (regex) => ({
  "tokenizer.json": readFileSync(fixture("tiny-llama/tokenizer.json"), "utf8").replace(
    /}\s*$/,
    `, "pre_tokenizer": {"type": "Split", "invert": true, "behavior": "Removed", "pattern": {"Regex": ${regex}}}}`,
  ),
});

test.each([
  ["a step that nests deeply", splitBy("[".repeat(50_000) + "]".repeat(50_000)), /must not nest more than 32 deep/],
  ["a pattern that is no text", splitBy('{"toString": 1}'), /no rule for the pre_tokenizer/],
  [
    "a rope type that is no text",
    withConfig({ rope_scaling: { type: { toString: 1 }, long_factor: [] } }),
    /rope settings/,
  ],
  ["many bad merges", { "tokenizer.json": ({ model }) => (model.merges = Array(1e5).fill(0)) }, /merges\.0: [^;]*$/],
])("a checkpoint with %s is refused by name", async (_, edits, message) => {
  await expect(planFolder(variant("tiny-llama", edits))).rejects.toThrow(message);
});
