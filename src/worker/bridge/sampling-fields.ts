import { biasesOf, type Sampling, spellingsIn } from "../../protocol/parameters.js";

/** The samplers under a back end's names. The common ones go even when they are off, since its own defaults differ. */
export function samplingFields(sampling: Sampling, dialect: "openai" | "grpc"): Record<string, unknown> {
  const sent = spellingsIn(dialect).filter(({ row }) => row.isOn?.(sampling) ?? true);
  return Object.fromEntries(sent.map(({ spelling, name }) => [spelling, sampling[name as keyof Sampling]]));
}

/** OpenAI's map from a token's id to its bias. A text's bias is left out, since the tokenizer is elsewhere. */
export function biasMap(sampling: Sampling): Record<number, number> | undefined {
  const biases = biasesOf(sampling).filter(([token]) => typeof token === "number");
  return biases.length > 0
    ? Object.fromEntries(biases.map(([token, bias]) => [token, Math.max(bias, -100)]))
    : undefined;
}
