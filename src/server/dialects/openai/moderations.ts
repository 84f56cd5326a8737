import { randomUUID } from "node:crypto";
import { z } from "zod";
import { tooLarge } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray } from "../../../input/validation.js";
import { route } from "../../accounts/route.js";
import { scopeOf } from "../../chat/scopes.js";
import type { SafetyVerdict } from "../../evaluation/safety-filter.js";
import { readEvaluationSettings } from "../../evaluation/settings.js";
import { cacheFields } from "../../http/requests.js";
import { shortName } from "../../models/source-name.js";
import type { Services } from "../services.js";

const INPUT_RULE = "must be a string, a list of strings or a list of text parts";

/** OpenAI's clients require every one of these. */
const CATEGORIES = `harassment harassment/threatening hate hate/threatening illicit illicit/violent self-harm
  self-harm/instructions self-harm/intent sexual sexual/minors violence violence/graphic`.split(/\s+/);

const textPart = z.object({ type: z.literal("text", "only text parts are supported"), text: z.string() });
const moderationSchema = z.object({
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
  categories: z.record(z.string(), z.boolean()),
  category_scores: z.record(z.string(), z.number()),
  category_applied_input_types: z.record(z.string(), z.array(z.string())),
});

/** The filter's own categories are added to OpenAI's. One that was not looked for has no applied input types. */
function resultOf({ flagged, score, categories }: SafetyVerdict, threshold: number): z.infer<typeof resultSchema> {
  const scores: Record<string, number | undefined> = { harassment: score, ...categories };
  const each = <T>(valueOf: (score: number | undefined) => T): Record<string, T> =>
    Object.fromEntries([...CATEGORIES, ...Object.keys(categories)].map((name) => [name, valueOf(scores[name])]));
  return {
    flagged,
    categories: each((chance = 0) => chance >= threshold),
    category_scores: each((chance = 0) => chance),
    category_applied_input_types: each((chance) => (chance === undefined ? [] : ["text"])),
  };
}

export const moderationRoutes = ({ db, safety, workers }: Services) => [
  route("POST /v1/moderations", "user", "Check texts for overt toxicity")
    .body(moderationSchema.extend(cacheFields))
    .returns(z.object({ id: z.string(), model: z.string(), results: z.array(resultSchema) }))
    .handle(async ({ body: { input, ...narrowing }, caller, signal }) => {
      const chars = input.reduce((sum, text) => sum + text.length, 0);
      if (chars > LIMITS.moderationChars) {
        throw tooLarge(
          `The input has ${chars} characters, and the limit is ${LIMITS.moderationChars}. Send it in parts.`,
        );
      }
      const scope = await scopeOf(db, caller, narrowing);
      const verdicts = await safety.check(input, { workers, priority: "request", signal }, scope);
      const { safety_model: model, safety_threshold: threshold } = await readEvaluationSettings(db);
      return {
        id: `modr-${randomUUID()}`,
        model: model === null ? "paddock-toxicity" : shortName(model),
        results: verdicts.map((verdict) => resultOf(verdict, threshold)),
      };
    }),
];
