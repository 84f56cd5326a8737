import { randomInt } from "node:crypto";
import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray, integerIn, validate } from "../../../input/validation.js";
import { sourceName } from "../../models/source-name.js";
import { settingsSchema, splitToken, tokenFields, withoutIgnoredKeys } from "./settings.js";

const overrideSchema = settingsSchema.pick({ generation_params: true, formatter: true });

export const blendSchema = settingsSchema.pick({ model_name: true }).extend({
  submissions: boundedArray(z.string().trim().min(1).max(1000), 2, LIMITS.blendMembers),
  override: z.record(z.string(), overrideSchema).nullish(),
});
export const rewardBlendSchema = blendSchema.extend({
  ...settingsSchema.pick({ reward_base_repo: true, reward_quantization: true, reward_formatter: true }).shape,
  reward_repo: sourceName,
  num_samples: integerIn(1, LIMITS.candidates).nullish(),
});

/** A reward blend is one with a `reward_repo`. */
export type BlendSettings = z.infer<typeof blendSchema> & Partial<z.infer<typeof rewardBlendSchema>>;

export function parseBlend(
  body: Record<string, unknown>,
  hasReward: boolean,
): { settings: BlendSettings; hubToken: string | null } {
  const schema = (hasReward ? rewardBlendSchema : blendSchema).extend(tokenFields);
  return splitToken(validate(schema, withoutIgnoredKeys(body), hasReward ? "reward blend" : "blend"));
}

/** Like `blend_kirak_2024-06-26`. */
export function newBlendId(now: Date): string {
  const [consonants, vowels] = ["bdfghjklmnprstvz", "aeiou"];
  const word = [consonants, vowels, consonants, vowels, consonants].map(
    (letters) => letters[randomInt(letters.length)],
  );
  return `blend_${word.join("")}_${now.toISOString().slice(0, 10)}`;
}
