import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gguf } from "@huggingface/gguf";
import { describe, expect, test } from "vitest";
import {
  EXPECTED,
  fixture,
  floatTensor,
  maxDifference,
  readJson,
  SAMPLES,
  scratch,
  STORY,
  variant,
} from "../../../test/support/fixtures.js";
import { convertFolder, freshLogits, load } from "../../../test/support/native.js";
import { libraries } from "../llama/api.js";
import { startBackend } from "../llama/backend.js";

/** The largest distance from transformers' logits, at positions up to 899. The logits themselves span about ±4. */
async function logitError(folder, expected, quantization) {
  const { encode, context } = load(await convertFolder(folder, quantization));
  const positions = Object.keys(expected).map(Number);
  const actual = freshLogits(context(), encode(STORY).slice(0, 900), positions);
  return Math.max(...positions.map((position) => maxDifference(actual[position], expected[position])));
}

describe.each(["tiny-llama", "tiny-gpt2"])("%s", (name) => {
  test.each([
    ["F32", 0.02],
    ["F16", 0.03],
    ["Q8_0", 0.3],
  ])("gives transformers' logits as %s", async (quantization, tolerance) => {
    expect(await logitError(fixture(name), EXPECTED[name].logits, quantization)).toBeLessThan(tolerance);
  });

  test("gives transformers' token ids", async () => {
    const { encode } = load(await convertFolder(fixture(name)));
    expect(Object.fromEntries(Object.entries(SAMPLES).map(([key, text]) => [key, encode(text)]))).toEqual(
      EXPECTED[name].tokens,
    );
  });
});

describe("rope", () => {
  test.each(Object.entries(EXPECTED.ropes))(
    "%s scaling matches in both config layouts",
    async (_, { settings, logits }) => {
      const { rope_type: type, ...rest } = settings;
      const layouts = [
        (config) => Object.assign(config.rope_parameters, settings),
        (config) =>
          Object.assign(config, { rope_parameters: undefined, rope_theta: 500000, rope_scaling: { type, ...rest } }),
      ];
      for (const edit of layouts) {
        expect(await logitError(variant("tiny-llama", { "config.json": edit }), logits)).toBeLessThan(0.02);
      }
    },
  );

  test("the tiny model shows a lost base", async () => {
    const folder = variant("tiny-llama", { "config.json": (config) => delete config.rope_parameters });
    expect(await logitError(folder, EXPECTED["tiny-llama"].logits)).toBeGreaterThan(0.5);
  });
});

describe("tokenizers", () => {
  test.each(Object.entries(EXPECTED.tokenizers))(
    "splits as %s",
    async (name, { parts, ignoreMerges, text, tokens }) => {
      const edit = (tokenizer) => (Object.assign(tokenizer, parts).model.ignore_merges = ignoreMerges);
      const { encode, model } = load(await convertFolder(variant("tiny-llama", { "tokenizer.json": edit })));
      expect(model.metadata("tokenizer.ggml.pre")).toBe(name);
      expect(encode(text)).toEqual(tokens);
    },
  );

  const { vocab, merges } = readJson(fixture("tiny-gpt2/tokenizer.json")).model;
  const lines = merges.map((pair) => pair.join(" "));
  test.each([
    ["merges as strings", { "tokenizer.json": (tokenizer) => (tokenizer.model.merges = lines) }],
    [
      "only vocab.json and merges.txt",
      {
        "tokenizer.json": null,
        "vocab.json": JSON.stringify(vocab),
        "merges.txt": ["#version: 0.2", ...lines, ""].join("\r\n"),
      },
    ],
  ])("reads %s", async (_, edits) => {
    const { encode } = load(await convertFolder(variant("tiny-gpt2", edits)));
    for (const [key, text] of Object.entries(SAMPLES)) expect(encode(text)).toEqual(EXPECTED["tiny-gpt2"].tokens[key]);
  });

  test("added tokens merge by id, stay unique, and show unless they are special", async () => {
    const folder = variant("tiny-gpt2", {
      "model.safetensors": (tensors) => (tensors["transformer.wte.weight"] = floatTensor([389, 32])),
      "tokenizer.json": ({ added_tokens }) =>
        added_tokens.push(
          { id: 384, content: "dredger" },
          { id: 385, content: "<hide>", special: true },
          { id: 386, content: "e" },
        ),
      "added_tokens.json": JSON.stringify({ constructor: 387 }),
    });
    const { vocabulary, encode } = load(await convertFolder(folder));
    expect(vocabulary.size).toBe(389);
    expect(encode("dredger<hide>econstructor")).toEqual([384, 385, vocab.e, 387]);
    expect([384, 385].map((token) => Buffer.from(vocabulary.visibleBytes(token)).toString())).toEqual(["dredger", ""]);
  });

  test("every configured end token ends a reply", async () => {
    const folder = variant("tiny-gpt2", { "generation_config.json": (config) => (config.eos_token_id = [7, 9]) });
    expect([...load(await convertFolder(folder)).vocabulary.endTokens].sort()).toEqual([0, 7, 9]);
  });
});

test("a GPT-2 with mask buffers, its own head and no prefix converts as the plain one does", async () => {
  const folder = variant("tiny-gpt2", {
    "model.safetensors": (tensors) => {
      for (const name of Object.keys(tensors)) {
        tensors[name.replace("transformer.", "")] = tensors[name];
        delete tensors[name];
      }
      tensors["lm_head.weight"] = tensors["wte.weight"];
      tensors["h.0.attn.bias"] = { dtype: "BOOL", shape: [1, 1, 2, 2], data: Buffer.alloc(4) };
      tensors["h.0.attn.masked_bias"] = floatTensor([]);
    },
  });
  expect(
    readFileSync(await convertFolder(folder)).equals(readFileSync(await convertFolder(fixture("tiny-gpt2")))),
  ).toBe(true);
});

test.each([
  [NaN, "Q8_0", /wte.weight holds NaN or infinite values/],
  [1e5, "F16", /token_embd.weight holds values too large for F16. Choose another/],
])("a weight of %d is refused as %s", async (value, quantization, message) => {
  const edit = (tensors) =>
    (tensors["transformer.wte.weight"] = floatTensor([384, 32], (index) => (index === 77 ? value : 0)));
  await expect(convertFolder(variant("tiny-gpt2", { "model.safetensors": edit }), quantization)).rejects.toThrow(
    message,
  );
});

describe("beside llama.cpp's own quantizer", () => {
  // Wide enough for K-quants, but for the down projection, and with an embedding of more than one block.
  const wide = () => {
    const sizes = { 32: 256, 96: 768, 128: 288, 384: 4200 };
    return variant("tiny-gpt2", {
      "config.json": (config) => Object.assign(config, { n_embd: 256, n_inner: 288, n_layer: 8 }),
      "model.safetensors": (tensors) => {
        for (const [name, { shape }] of Object.entries(tensors)) {
          const layers = name.includes(".h.") ? [0, 1, 2, 3, 4, 5, 6, 7] : [0];
          const tensor = floatTensor(
            shape.map((size) => sizes[size] ?? size),
            (index) => Math.sin(index * index),
          );
          for (const layer of layers) tensors[name.replace(/\.h\.\d/, `.h.${layer}`)] = tensor;
        }
      },
    });
  };

  async function tensorsOf(path) {
    const { tensorInfos, tensorDataOffset } = await gguf(path, { allowLocalFile: true });
    const file = readFileSync(path);
    return Object.fromEntries(
      tensorInfos.map(({ name, dtype, shape, offset }, index) => {
        const next = tensorInfos[index + 1];
        const data = file.subarray(Number(tensorDataOffset + offset), next && Number(tensorDataOffset + next.offset));
        return [name, { dtype, shape, sha256: createHash("sha256").update(data).digest("hex") }];
      }),
    );
  }

  test("every tensor has the same type and bytes", async () => {
    startBackend();
    const folder = wide();
    const unquantized = await convertFolder(folder);
    const quantize = libraries.llama.func("uint32_t llama_model_quantize(const char *, const char *, void *)");
    for (const [quantization, fileType] of [
      ["F16", 1],
      ["Q8_0", 7],
      ["Q4_0", 2],
      ["Q4_K_M", 15],
    ]) {
      // llama_model_quantize_params: threads, file type, two "no override" types, then quantize_output_tensor.
      const params = new Int32Array(32);
      params.set([2, fileType, 1000, 1000, 0x100]);
      const theirs = join(scratch(), "theirs.gguf");
      expect(quantize(unquantized, theirs, params)).toBe(0);
      expect(await tensorsOf(await convertFolder(folder, quantization))).toEqual(await tensorsOf(theirs));
    }
  });
});
