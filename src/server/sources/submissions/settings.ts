import { z } from "zod";
import { quantizationChoiceSchema, quantizationSchema } from "../../../checkpoint/quantization.js";
import { PaddockError } from "../../../errors/errors.js";
import { defined, numberIn, validate } from "../../../input/validation.js";
import { formatterChoiceSchema } from "../../../prompt/formatter.js";
import { givenParamsSchema } from "../../../protocol/parameters.js";
import { modelNameSchema } from "../../models/names.js";
import { serverUrl, shortName, sourceName } from "../../models/source-name.js";

const hubToken = z.string().trim().max(1000).nullish();

export const settingsSchema = z.strictObject({
  model_repo: sourceName,
  /** A model that this one is made from, with these settings laid over its own. Then `model_repo` is only a name. */
  parent: modelNameSchema.nullish(),
  /** It changes neither a name that already answers, nor who answers a request with no model. */
  for_comparison: z.boolean().nullish(),
  /** An OpenAI-compatible server that holds the model already. */
  url: serverUrl.nullish(),
  url_model: z.string().trim().min(1).max(1000).nullish(),
  url_timeout_seconds: numberIn(0.1, 86_400).nullish(),
  base_repo: sourceName.nullish(),
  model_name: z.string().trim().min(1).max(200).nullish(),
  quantization: quantizationChoiceSchema.nullish(),
  generation_params: givenParamsSchema.nullish(),
  lock_settings: z.boolean().nullish(),
  formatter: formatterChoiceSchema.nullish(),
  reward_repo: sourceName.nullish(),
  reward_base_repo: sourceName.nullish(),
  reward_quantization: quantizationSchema.nullish(),
  reward_formatter: formatterChoiceSchema.nullish(),
});

export const tokenFields = { hf_token: hubToken, hf_auth_token: hubToken };
export const submissionSchema = settingsSchema.extend({
  ...tokenFields,
  url_key: z
    .string()
    .trim()
    .regex(/^[\x21-\x7e]{0,4000}$/, "must hold no spaces")
    .nullish(),
});

/** What a submitter asked for, without their token. */
export type SubmissionSettings = z.infer<typeof settingsSchema>;

/** Chaiverse's client sends these, and they mean nothing here. */
const IGNORED_KEYS = ["validate_params", "platform", "cluster_name"];

export function withoutIgnoredKeys(body: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(body).filter(([key]) => !IGNORED_KEYS.includes(key)));
}

export function splitToken<Body extends z.infer<z.ZodObject<typeof tokenFields>>>(
  body: Body,
): { settings: Omit<Body, keyof typeof tokenFields>; hubToken: string | null } {
  const { hf_token, hf_auth_token, ...settings } = body;
  return { settings, hubToken: hf_token || hf_auth_token || null };
}

export function parseSubmission(body: Record<string, unknown>): {
  settings: SubmissionSettings;
  hubToken: string | null;
  urlKey?: string;
} {
  const schema = body.parent == null ? submissionSchema : submissionSchema.extend({ model_repo: modelNameSchema });
  const { url_key, ...given } = validate(
    schema,
    { model_repo: body.parent, ...withoutIgnoredKeys(body) },
    "submission",
  );
  const { url, url_model, url_timeout_seconds, quantization, base_repo } = given;
  if (given.parent && (url ?? quantization ?? base_repo)) {
    throw new PaddockError(
      "invalid_request",
      "A submission with a parent has that model's weights. Leave out url, quantization and base_repo.",
    );
  }
  const strays = Object.keys(defined(url ? { quantization, base_repo } : { url_key, url_model, url_timeout_seconds }));
  if (strays.length > 0) {
    throw new PaddockError(
      "invalid_request",
      `${strays.join(" and ")} cannot be used ${url ? "with" : "without"} url. Change the submission.`,
    );
  }
  return { ...splitToken(given), urlKey: url_key || undefined };
}

/** A submission's id is this, `_v` and a count. A folder goes by its own name. */
export function slugOf(source: string): string {
  return (
    shortName(source)
      .toLowerCase()
      .replace(/[^a-z0-9]/g, "-") || "model"
  );
}
