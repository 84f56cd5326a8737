import { expect, test, vi } from "vitest";
import { givenParamsSchema } from "../protocol/parameters.js";
import { defaultParams } from "../server/models/default-params.js";
import { fromPreset, toPreset } from "./presets.js";

const PRESET = {
  ...{
    temp: 0.7,
    top_k: 0,
    min_p: "0.05",
    rep_pen: 1.1,
    rep_pen_range: 0,
    genamt: 350,
    top_a: 0,
    smoothing_factor: 0.3,
    sampler_order: [6, 0, 1],
  },
  ...{ dynatemp: true, min_temp: 0.5, max_temp: 1.5, dry_multiplier: 0.8, dry_sequence_breakers: '["\\n", ":"]' },
  banned_tokens: '[1, 2]\r\n"shivers down"\n\ntestament',
  samplers: ["dry", "min_p", "temperature"],
};

test("a preset becomes settings, with what is lost named, and comes back as it was", () => {
  const printed = vi.spyOn(console, "error").mockImplementation(() => {});
  const params = givenParamsSchema.parse(fromPreset(PRESET, "mine.json"));
  expect(params).toEqual({
    ...{
      temperature: 1,
      dynatemp_range: 0.5,
      top_k: 0,
      min_p: 0.05,
      repetition_penalty: 1.1,
      repeat_last_n: -1,
      max_output_tokens: 350,
    },
    ...{
      dry_multiplier: 0.8,
      dry_sequence_breakers: ["\n", ":"],
      banned_tokens: [1, 2],
      banned_strings: ["shivers down", "testament"],
    },
    samplers: PRESET.samplers,
  });
  expect(printed.mock.calls).toEqual([["These settings of mine.json have no effect: smoothing_factor."]]);
  expect(fromPreset(toPreset({ generation_params: { ...defaultParams(false), ...params } }), "")).toMatchObject(params);
  expect(() => fromPreset({ name: "a" }, "card.json")).toThrow(/card.json holds no sampling settings/);
});
