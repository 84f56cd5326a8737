// A flag that takes a list also takes any model that is typed after it.
import { statSync } from "node:fs";
import type { Command } from "commander";
import type { Failure } from "../errors/errors.js";

function mayBeModel(word: string): boolean {
  try {
    return /\.gguf$/i.test(word) || !statSync(word).isFile();
  } catch {
    return true;
  }
}

/** A sentence to add to a failure that this may explain: one that names such a word, or a refusal with models lacking. */
export function listFlagHint(command: Command, { code, message }: Failure): string | undefined {
  if (!command.registeredArguments.some((argument) => argument.name() === "model")) return undefined;
  const mayLackModels = code === "invalid_request" && command.args.length < 2;
  for (const option of command.options.filter(({ variadic }) => variadic)) {
    const words = (command.getOptionValue(option.attributeName()) as string[] | undefined) ?? [];
    const word = words.slice(1).find((each) => mayBeModel(each) && (mayLackModels || message.includes(each)));
    if (word) return `If ${word} is a model, put it before ${option.long}, which takes every word that follows it.`;
  }
  return undefined;
}
