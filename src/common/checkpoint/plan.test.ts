import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { fixture, floatTensor, safetensorsHeader, variant } from "../../../test/support/fixtures.js";
import { planFolder } from "../../../test/support/native.js";
import { PaddockError } from "../errors.js";
import { defaultQuantization } from "./quantization.js";
import { readHeader } from "./safetensors.js";

const config = (changes) => ({ "config.json": (values) => Object.assign(values, changes) });
const weights = (edit) => ({ "model.safetensors": edit });
const tokenizer = (edit) => ({ "tokenizer.json": edit });
const gpt2Weights = readFileSync(fixture("tiny-gpt2/model.safetensors"));

test("the summary comes from the headers", async () => {
  const { summary } = await planFolder(fixture("tiny-llama"));
  const index = JSON.parse(readFileSync(fixture("tiny-llama/model.safetensors.index.json"), "utf8"));
  expect(summary).toMatchObject({
    architecture: "LlamaForCausalLM",
    kind: "language",
    parameters: index.metadata.total_parameters,
    contextTokens: 1024,
    hasChatTemplate: true,
    // K and V, two layers, two heads of 32, two bytes each.
    kvBytesPerToken: 512,
  });
});

test("the default is Q8_0 under 3B parameters", () => {
  expect([2.9e9, 3e9].map(defaultQuantization)).toEqual(["Q8_0", "Q4_K_M"]);
});

test("a config with a byte-order mark and bare NaN is read", async () => {
  const text = `\uFEFF${readFileSync(fixture("tiny-gpt2/config.json"), "utf8").replace("{", '{"a": NaN, "b": -Infinity,')}`;
  expect((await planFolder(variant("tiny-gpt2", { "config.json": text }))).summary.contextTokens).toBe(1024);
});

test("tokens with no embedding row are dropped and reported", async () => {
  const extra = Object.fromEntries([0, 1, 2, 3, 4, 5].map((index) => [`<extra${index}>`, 384 + index]));
  const { metadata, summary } = await planFolder(variant("tiny-gpt2", { "added_tokens.json": JSON.stringify(extra) }));
  expect(metadata["tokenizer.ggml.tokens"].value).toHaveLength(384);
  expect(summary.notes).toContainEqual(
    expect.stringMatching(/^6 tokens have no embedding row and are dropped: <extra0>/),
  );
});

test("a template file beats the config, whose named list gives its default", async () => {
  const named = {
    "tokenizer_config.json": (values) =>
      (values.chat_template = [
        { name: "tools", template: "T" },
        { name: "default", template: "D" },
      ]),
  };
  const template = async (edits) =>
    (await planFolder(variant("tiny-llama", edits))).metadata["tokenizer.chat_template"].value;
  expect(await template({ ...named, "chat_template.jinja": null })).toBe("D");
  expect(await template({ ...named, "chat_template.jinja": "F" })).toBe("F");
});

describe("refusals name the cause and the remedy", () => {
  test.each([
    [
      "an unknown architecture",
      "tiny-gpt2",
      config({ model_type: "t5", architectures: ["T5Model"] }),
      /T5Model \(model_type t5\), is not supported. Submit .* llama, gpt2/,
    ],
    [
      "a task head",
      "tiny-gpt2",
      config({ architectures: ["GPT2ForTokenClassification"] }),
      /GPT2ForTokenClassification.* is not supported/,
    ],
    ["no config", "tiny-gpt2", { "config.json": null }, /has no config.json. Submit/],
    ["an adapter", "tiny-gpt2", { "config.json": null, "adapter_config.json": "{}" }, /is a LoRA adapter. Merge/],
    ["a broken config", "tiny-gpt2", { "config.json": "{" }, /config.json is not valid JSON/],
    [
      "a quantization config",
      "tiny-gpt2",
      config({ quantization_config: {} }),
      /already quantized.*Merge the fine-tune into a 16-bit base/,
    ],
    [
      "4-bit tensors",
      "tiny-gpt2",
      weights((all) => (all["h.0.mlp.c_fc.weight.absmax"] = floatTensor([4]))),
      /already quantized.*absmax/,
    ],
    ["only pickles", "tiny-gpt2", { "model.safetensors": null, "pytorch_model.bin": "x" }, /only PyTorch .bin weights/],
    [
      "truncated weights",
      "tiny-gpt2",
      weights(gpt2Weights.subarray(0, 9000)),
      /truncated: it has 9000 bytes, and its header needs \d+. Save or upload/,
    ],
    [
      "an LFS pointer",
      "tiny-gpt2",
      weights("version https://git-lfs.github.com/spec/v1\n"),
      /Git LFS pointer.*git lfs pull/,
    ],
    [
      "a missing shard",
      "tiny-llama",
      { "model-00002-of-00002.safetensors": null },
      /names shards that .* lacks: model-00002/,
    ],
    [
      "a shard outside the folder",
      "tiny-llama",
      { "model.safetensors.index.json": (index) => (index.weight_map.x = "../x.safetensors") },
      /lacks: \.\.\/x/,
    ],
    [
      "an unknown tensor",
      "tiny-gpt2",
      weights((all) => (all["v_head.weight"] = floatTensor([1]))),
      /does not account for: v_head.weight/,
    ],
    ["a config with too few layers", "tiny-gpt2", config({ n_layer: 1 }), /does not account for: h.1/],
    [
      "a wrong shape",
      "tiny-llama",
      config({ num_key_value_heads: 4 }),
      /k_proj.weight has the shape \[64, 64\], but config.json implies \[128, 64\]/,
    ],
    [
      "an untied model with no head",
      "tiny-gpt2",
      config({ tie_word_embeddings: false }),
      /lack the tensor lm_head.weight/,
    ],
    [
      "another activation",
      "tiny-gpt2",
      config({ activation_function: "relu" }),
      /activation_function: .*GELU \(got 'relu'\)/,
    ],
    [
      "attention scaled by layer",
      "tiny-gpt2",
      config({ scale_attn_by_inverse_layer_idx: true }),
      /cannot scale attention by layer/,
    ],
    [
      "an unknown rope type",
      "tiny-llama",
      config({ rope_scaling: { type: "longrope" } }),
      /rope_type: paddock converts the rope types/,
    ],
    [
      "rope settings nested anew",
      "tiny-llama",
      config({ rope_parameters: { text: { rope_type: "yarn" } } }),
      /rope settings.*text is not a known key/,
    ],
    ["three labels", "tiny-reward-1", weights((all) => (all["score.weight"] = floatTensor([3, 32]))), /has 3 labels/],
    ["no tokenizer", "tiny-gpt2", { "tokenizer.json": null }, /no tokenizer.json or vocab.json/],
    ["no merges", "tiny-gpt2", tokenizer(({ model }) => (model.merges = [])), /no merges/],
    ["SentencePiece", "tiny-llama", tokenizer(({ model }) => (model.byte_fallback = true)), /SentencePiece tokenizer/],
    [
      "an unknown pre-tokenizer",
      "tiny-gpt2",
      tokenizer((all) => (all.pre_tokenizer = { type: "Whitespace" })),
      /no rule for the pre_tokenizer.*Whitespace/,
    ],
    [
      "an unknown normalizer",
      "tiny-gpt2",
      tokenizer((all) => (all.normalizer = { type: "Lowercase" })),
      /normalizer Lowercase/,
    ],
    [
      "a template token with no row",
      "tiny-llama",
      { "added_tokens.json": '{"<turn>": 384}', "chat_template.jinja": "<turn>" },
      /need the token <turn>, but the embedding has only 384 rows/,
    ],
  ])("%s", async (_, name, edits, message) => {
    const error = await planFolder(variant(name, edits)).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(PaddockError);
    expect(error.message).toMatch(message);
  });
});

describe("safetensors headers", () => {
  const readerOf = (bytes, size = bytes.length) => ({
    name: "test",
    sizes: new Map([["m", size]]),
    read: async (_, offset, length) => {
      expect(offset + length).toBeLessThanOrEqual(bytes.length);
      return bytes.subarray(offset, offset + length);
    },
  });

  test("offsets past 4 GiB are exact", async () => {
    const header = safetensorsHeader({
      a: { dtype: "F16", shape: [2 ** 32], data: { length: 2 ** 33 } },
      b: floatTensor([1]),
    });
    const [, second] = await readHeader(readerOf(header, 2 ** 34), "m");
    expect(second.offset).toBe(header.length + 2 ** 33);
  });

  test("any damage gives a named error, or tensors that lie inside the file", async () => {
    const headerBytes = 8 + Number(gpt2Weights.readBigUInt64LE());
    const byte = fc.oneof(fc.nat(255), fc.integer({ min: 48, max: 57 }));
    const damage = fc.array(fc.tuple(fc.oneof(fc.nat(7), fc.nat(headerBytes - 1)), byte), { maxLength: 3 });
    await fc.assert(
      fc.asyncProperty(
        damage,
        fc.option(fc.nat(gpt2Weights.length), { freq: 2, nil: undefined }),
        async (changes, length) => {
          const bytes = Buffer.from(gpt2Weights.subarray(0, length));
          for (const [offset, value] of changes) bytes[offset] = value;
          const result = await readHeader(readerOf(bytes), "m").catch((error) => error);
          if (!Array.isArray(result)) return void expect(result).toMatchObject({ code: "corrupt_model" });
          for (const { offset, shape } of result.filter(({ dtype }) => dtype === "F16")) {
            expect(offset + 2 * shape.reduce((a, b) => a * b, 1)).toBeLessThanOrEqual(bytes.length);
          }
        },
      ),
      { numRuns: 500 },
    );
  });
});
