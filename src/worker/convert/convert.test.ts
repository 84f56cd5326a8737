import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { GGMLQuantizationType, gguf } from "@huggingface/gguf";
import { describe, expect, test } from "vitest";
import {
  EXPECTED,
  fixture,
  floatTensor,
  readJson,
  SAMPLES,
  scratch,
  variant,
  withConfig,
} from "../../../test/support/fixtures.js";
import { convertFolder, load, logitError } from "../../../test/support/native.js";
import { libraries } from "../llama/api.js";
import { startBackend } from "../llama/backend.js";

const errorAs = async (folder, expected, quantization) =>
  logitError(await convertFolder(folder, quantization), expected);

describe.each(["tiny-llama", "tiny-gpt2"])("%s", (name) => {
  test.each([
    ["F32", 0.02],
    ["F16", 0.03],
    ["BF16", 0.15],
    ["Q8_0", 0.3],
  ])("gives transformers' logits as %s", async (quantization, tolerance) => {
    expect(await errorAs(fixture(name), EXPECTED[name].logits, quantization)).toBeLessThan(tolerance);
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
        expect(await errorAs(variant("tiny-llama", { "config.json": edit }), logits)).toBeLessThan(0.02);
      }
    },
  );

  test("the tiny model shows a lost base", async () => {
    const folder = variant("tiny-llama", { "config.json": (config) => delete config.rope_parameters });
    expect(await errorAs(folder, EXPECTED["tiny-llama"].logits)).toBeGreaterThan(0.5);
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
  /** Wide enough for K-quants, with eight layers, since a mix treats the outer ones differently. */
  const widened = (name, sizes, changes) =>
    variant(name, {
      ...withConfig(changes),
      "model.safetensors": (tensors) => {
        for (const [name, { shape }] of Object.entries(tensors)) {
          delete tensors[name];
          if (/experts\.(8|9|10)\./.test(name)) continue;
          const tensor = floatTensor(
            shape.map((size) => sizes[size] ?? size),
            (index) => Math.sin(index * index),
          );
          for (let layer = 0; layer < 8; layer++) tensors[name.replace(/\.(h|layers)\.\d/, `.$1.${layer}`)] = tensor;
        }
      },
    });

  async function tensorsOf(path) {
    const { tensorInfos, tensorDataOffset } = await gguf(path, { allowLocalFile: true });
    const file = readFileSync(path);
    return Object.fromEntries(
      tensorInfos.map(({ name, dtype, shape, offset }, index) => {
        const next = tensorInfos[index + 1];
        const data = file.subarray(Number(tensorDataOffset + offset), next && Number(tensorDataOffset + next.offset));
        const sha256 = dtype === GGMLQuantizationType.Q8_0 || createHash("sha256").update(data).digest("hex");
        return [name, { dtype, shape, sha256, data }];
      }),
    );
  }

  /** Q8_0's vector kernel may round a value that lies half way to the other side. */
  function expectSameTensors(ours, theirs) {
    expect(Object.keys(ours).sort()).toEqual(Object.keys(theirs).sort());
    for (const [name, { data, ...tensor }] of Object.entries(ours)) {
      const { data: reference, ...expected } = theirs[name];
      expect(tensor, name).toEqual(expected);
      if (tensor.dtype !== GGMLQuantizationType.Q8_0) continue;
      const differing = [...data.keys()].filter((index) => data[index] !== reference[index]);
      const isRounding = (index) => index % 34 >= 2 && Math.abs(data.readInt8(index) - reference.readInt8(index)) === 1;
      expect([differing.every(isRounding), differing.length < data.length / 1000], name).toEqual([true, true]);
    }
  }

  const FILE_TYPES = { F16: 1, BF16: 32, Q8_0: 7, Q6_K: 18, Q5_K_M: 17, Q4_K_M: 15, Q4_0: 2 };
  test.each([
    // Its down projection is no whole number of blocks wide, and its embedding takes several steps.
    ["tiny-gpt2", { 32: 256, 96: 768, 128: 288, 384: 4200 }, { n_embd: 256, n_inner: 288, n_layer: 8 }],
    [
      "families/mixtral",
      { 32: 256, 64: 512, 11: 8 },
      { hidden_size: 256, intermediate_size: 256, head_dim: 128, num_local_experts: 8, num_hidden_layers: 8 },
      ["Q5_K_M", "Q4_K_M", "Q4_0"],
    ],
    [
      "families/falcon-7b",
      { 32: 256, 48: 384, 64: 256 },
      { hidden_size: 256, ffn_hidden_size: 256, num_hidden_layers: 8 },
      ["Q5_K_M", "Q4_K_M"],
    ],
  ])(
    "every tensor of %s has the same type and bytes",
    async (name, sizes, changes, types = Object.keys(FILE_TYPES)) => {
      startBackend();
      const folder = widened(name, sizes, changes);
      const unquantized = await convertFolder(folder);
      const quantize = libraries.llama.func("uint32_t llama_model_quantize(const char *, const char *, void *)");
      for (const quantization of types) {
        // llama_model_quantize_params: threads, file type, two "no override" types, then quantize_output_tensor.
        const params = new Int32Array(32);
        params.set([2, FILE_TYPES[quantization], 1000, 1000, 0x100]);
        const theirs = join(scratch(), "theirs.gguf");
        expect(quantize(unquantized, theirs, params)).toBe(0);
        expectSameTensors(await tensorsOf(await convertFolder(folder, quantization)), await tensorsOf(theirs));
      }
    },
  );
});
