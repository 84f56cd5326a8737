// Every way in which the same weights can be stored.
import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  fixture,
  readJson,
  readSafetensors,
  safetensorsHeader,
  variant,
  withConfig,
} from "../../../test/support/fixtures.js";
import {
  convertFolder,
  convertPlan,
  expectSameFile,
  logitError,
  planFolder,
  storyReward,
} from "../../../test/support/native.js";

test.each([
  ["tiny-gpt2", "tiny-gpt2.bin"],
  ["tiny-reward-2", "tiny-reward-2.legacy.bin"],
])("%s converts from %s, with its byte masks and views, as from safetensors", async (name, file) => {
  const edits = { "model.safetensors": null, "pytorch_model.bin": readFileSync(fixture(`sources/${file}`)) };
  await expectSameFile(variant(name, edits), fixture(name));
});

test("tensors past 4 GiB in a file, and one across that line, are read right", async () => {
  const tensors = readSafetensors(fixture("tiny-gpt2/model.safetensors"));
  const holeBytes = 2 ** 32 - 8000;
  const mask = { dtype: "U8", shape: [holeBytes], data: { length: holeBytes } };
  const header = safetensorsHeader({ "h.0.attn.bias": mask, ...tensors });
  const folder = variant("tiny-gpt2", { "model.safetensors": header });
  const file = openSync(join(folder, "model.safetensors"), "r+");
  writeSync(
    file,
    Buffer.concat(Object.values(tensors).map(({ data }) => data)),
    0,
    undefined,
    header.length + holeBytes,
  );
  closeSync(file);
  await expectSameFile(folder, fixture("tiny-gpt2"));
});

describe("a LoRA adapter", () => {
  test.each(Object.entries(readJson(fixture("sources/expected.json"))))(
    "%s gives what PEFT computes",
    async (name, { base, logits, reward }) => {
      const path = await convertPlan(await planFolder(fixture(`sources/${name}`), { base: fixture(base) }));
      if (logits) {
        expect(await logitError(path, logits)).toBeLessThan(0.03);
        expect(await logitError(await convertFolder(fixture(base)), logits)).toBeGreaterThan(0.3);
      } else expect(Math.abs(storyReward(path, 900) - reward)).toBeLessThan(0.03);
    },
  );

  const adapter = (changes) =>
    variant("sources/lora", { "adapter_config.json": (config) => Object.assign(config, changes) });

  test("finds a base that is a folder, and prefers its own template", async () => {
    const folder = variant("sources/lora", {
      "adapter_config.json": (config) => (config.base_model_name_or_path = fixture("tiny-llama")),
      "chat_template.jinja": "Own",
    });
    expect((await planFolder(folder)).metadata["tokenizer.chat_template"].value).toBe("Own");
  });

  test.each([
    [
      "DoRA",
      { use_dora: true },
      () => fixture("tiny-llama"),
      /use_dora: paddock cannot merge this; merge it with PEFT/,
    ],
    ["another method", { peft_type: "IA3" }, () => fixture("tiny-llama"), /peft_type: paddock cannot merge/],
    ["a base of another family", {}, () => fixture("tiny-gpt2"), /which its base lacks. Name the base/],
    ["a base of another size", {}, () => fixture("families/mistral"), /do not fit the base's/],
    ["a 4-bit base", {}, () => variant("tiny-llama", withConfig({ quantization_config: {} })), /quantized.*--base/],
    ["a base on the trainer's machine", { base_model_name_or_path: "./out/a/b" }, () => {}, /not a repository.*--base/],
    ["an endless pattern", { alpha_pattern: { "(.*.*)*.*x": 1 } }, () => fixture("tiny-llama"), /cannot be matched/],
  ])("with %s is refused", async (_, changes, base, message) => {
    await expect(planFolder(adapter(changes), { base: base() })).rejects.toThrow(message);
  });

  test("that lies beside the merged weights is ignored", async () => {
    await expectSameFile(variant("tiny-llama", { "adapter_config.json": "{}" }), fixture("tiny-llama"));
  });
});

describe("a 16-bit GGUF", () => {
  test.each(["mixtral", "rwkv7", "distilbert"])("of %s quantizes as its checkpoint does", async (name) => {
    const folder = fixture(`families/${name}`);
    const [again, direct] = [
      await convertFolder(await convertFolder(folder, "BF16"), "Q8_0"),
      await convertFolder(folder, "Q8_0"),
    ];
    expect(readFileSync(again).equals(readFileSync(direct))).toBe(true);
  });
});
