import pLimit from "p-limit";
import { toFailure } from "../../src/errors/errors.js";
import { deployed } from "../learning/steps.js";
import { withServer } from "../server.js";
import { SAMPLES } from "./samples.js";
import { meets } from "./validator.js";
import { api } from "../../src/cli/client.js";

const AT_ONCE = 8;

export function benchmarkSchemas({ model, maxTokens }: { model: string; maxTokens: number }): Promise<object> {
  return withServer(async ({ client }) => {
    const id = await deployed(client, model);
    const outcomes = await pLimit(AT_ONCE).map(Object.entries(SAMPLES), async ([subject, schema], seed) => {
      const body = {
        model: id,
        seed,
        temperature: 0.7,
        max_tokens: maxTokens,
        messages: [{ role: "user" as const, content: `Give an example of ${subject}, as JSON.` }],
        response_format: { type: "json_schema" as const, json_schema: { name: "example", schema } },
      };
      try {
        const [choice] = (await client.json(api.v1.chat.completions.$post, { json: body })).choices;
        return {
          subject,
          outcome:
            choice?.finish_reason !== "stop"
              ? "unfinished"
              : meets(schema, choice.message.content ?? "")
                ? "valid"
                : "invalid",
        };
      } catch (error) {
        if (!/cannot be enforced/.test(toFailure(error).message)) throw error;
        return { subject, outcome: "refused" };
      }
    });
    const those = (wanted: string): string[] =>
      outcomes.filter(({ outcome }) => outcome === wanted).map(({ subject }) => subject);
    const [refused, unfinished, invalid, { length: valid }] = [
      those("refused"),
      those("unfinished"),
      those("invalid"),
      those("valid"),
    ];
    return {
      schemas: outcomes.length,
      accepted: outcomes.length - refused.length,
      finished: valid + invalid.length,
      valid,
      refused,
      unfinished,
      invalid,
    };
  });
}
