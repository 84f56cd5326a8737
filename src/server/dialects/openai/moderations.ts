import { randomUUID } from "node:crypto";
import { z } from "zod";
import { invalid, listSome, tooLarge } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray } from "../../../input/validation.js";
import { route } from "../../accounts/route.js";
import { scopeOf } from "../../chat/scopes.js";
import { categoriesOf, type SafetyVerdict } from "../../evaluation/safety-filter.js";
import { readEvaluationSettings } from "../../evaluation/settings.js";
import { cacheFields } from "../../http/requests.js";
import { shortName } from "../../models/source-name.js";
import type { Services } from "../services.js";

const INPUT_RULE = "must be a string, a list of strings or a list of text parts";

/** OpenAI's clients require every one of these. */
const CATEGORIES = `harassment harassment/threatening hate hate/threatening illicit illicit/violent self-harm
  self-harm/instructions self-harm/intent sexual sexual/minors violence violence/graphic`.split(/\s+/);
const OPENAI_MODELS = /^(omni|text)-moderation[\w-]{0,40}$/i;

const textPart = z.object({ type: z.literal("text", "only text parts are supported"), text: z.string() });
const moderationSchema = z.object({
  model: z.string().trim().nullish(),
  input: z.union(
    [
      z.string().transform((text) => [text]),
      boundedArray(z.string(), 1, LIMITS.moderationTexts),
      // The parts are of one input.
      boundedArray(textPart, 1, LIMITS.moderationTexts).transform((parts) => [
        parts.map(({ text }) => text).join("\n"),
      ]),
    ],
    `${INPUT_RULE}, of 1 to ${LIMITS.moderationTexts} items`,
  ),
});

const resultSchema = z.object({
  flagged: z.boolean(),
  categories: z.record(z.string(), z.boolean().nullable()),
  category_scores: z.record(z.string(), z.number().nullable()),
  category_applied_input_types: z.record(z.string(), z.array(z.string())),
});

/**
 * The filter's own categories are added to OpenAI's, and toxicity also stands for harassment. One that nothing looked for
 * is null, and has no applied input types.
 */
function resultOf({ flagged, categories }: SafetyVerdict, threshold: number): z.infer<typeof resultSchema> {
  const toxicity = Object.entries(categories).find(([name]) => /^toxic(ity)?$/i.test(name))?.[1];
  const scores: Record<string, number | undefined> = { harassment: toxicity, ...categories };
  const each = <T>(valueOf: (score: number | undefined) => T): Record<string, T> =>
    Object.fromEntries([...CATEGORIES, ...Object.keys(categories)].map((name) => [name, valueOf(scores[name])]));
  return {
    flagged,
    categories: each((chance) => (chance === undefined ? null : chance >= threshold)),
    category_scores: each((chance) => chance ?? null),
    category_applied_input_types: each((chance) => (chance === undefined ? [] : ["text"])),
  };
}

/** With one of OpenAI's models, `flagged` covers every category, and it has no way to say "not checked". */
function requireCovered(model: string, checked: string[]): void {
  if (CATEGORIES.every((name) => checked.includes(name))) return;
  throw invalid(
    `${model} would check for all of OpenAI's categories, and this server's filter checks only for ${listSome(checked)}. ` +
      "Leave out model to get that check, with null for the other categories.",
  );
}

export const moderationRoutes = ({ db, safety, workers }: Services) => [
  route("POST /v1/moderations", "user", "Check texts for overt toxicity")
    .body(moderationSchema.extend(cacheFields))
    .returns(z.object({ id: z.string(), model: z.string(), results: z.array(resultSchema) }))
    .handle(async ({ body: { input, model: wanted, ...narrowing }, asker: { caller, signal, meter } }) => {
      const chars = input.reduce((sum, text) => sum + text.length, 0);
      if (chars > LIMITS.moderationChars) {
        throw tooLarge(
          `The input has ${chars} characters, and the limit is ${LIMITS.moderationChars}. Send it in parts.`,
        );
      }
      if (wanted && OPENAI_MODELS.test(wanted)) requireCovered(wanted, categoriesOf(await safety.ready(signal)));
      const scope = await scopeOf(db, caller, narrowing);
      const verdicts = await safety.check(input, { workers, priority: "request", signal, tally: meter?.() }, scope);
      const { safety_model: model, safety_threshold: threshold } = await readEvaluationSettings(db);
      return {
        id: `modr-${randomUUID()}`,
        model: model === null ? "paddock-toxicity" : shortName(model),
        results: verdicts.map((verdict) => resultOf(verdict, threshold)),
      };
    }),
];
