import pLimit from "p-limit";
import { toFailure } from "../../src/errors/errors.js";
import { deployed } from "../learning/steps.js";
import { withServer } from "../server.js";
import { SAMPLES } from "./samples.js";
import { meets } from "./validator.js";

const AT_ONCE = 8;

interface Completion {
  choices: [{ message: { content: string }; finish_reason: string }];
}

export function benchmarkSchemas({ model, maxTokens }: { model: string; maxTokens: number }): Promise<object> {
  return withServer(async ({ client }) => {
    const id = await deployed(client, model);
    const outcomes = await pLimit(AT_ONCE).map(Object.entries(SAMPLES), async ([subject, schema], seed) => {
      const body = {
        model: id,
        seed,
        temperature: 0.7,
        max_tokens: maxTokens,
        messages: [{ role: "user", content: `Give an example of ${subject}, as JSON.` }],
        response_format: { type: "json_schema", json_schema: { name: "example", schema } },
      };
      try {
        const [{ message, finish_reason }] = (
          await client.post("/v1/chat/completions", body).then((response) => response.json() as Promise<Completion>)
        ).choices;
        return {
          subject,
          outcome: finish_reason !== "stop" ? "unfinished" : meets(schema, message.content) ? "valid" : "invalid",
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
