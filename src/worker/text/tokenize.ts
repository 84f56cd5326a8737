import { PaddockError } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import { promptText } from "../../prompt/conversation.js";
import type { Operations, TokenizeRequest } from "../../protocol/worker.js";
import { NO_STATS } from "../operations-server.js";
import { Prompter } from "./prompter.js";

/** Needs no compute lock, and takes a text that is longer than the context, so that a client can count it. */
export function tokenize(
  { vocabulary, templateSource }: Prompter,
  { input, isPrompt }: TokenizeRequest,
): Operations["tokenize"]["event"][] {
  const unbounded = new Prompter(vocabulary, Infinity, templateSource);
  if (JSON.stringify(input).length > LIMITS.tokenizeChars) {
    throw new PaddockError(
      "request_too_large",
      `The text to tokenize is longer than ${LIMITS.tokenizeChars} characters. Send it in parts.`,
    );
  }
  const { prompt, tokens } = unbounded.whole(input);
  const hasAddedLead =
    input.kind === "text" && tokens[0] === vocabulary.leadingToken && !input.text.startsWith(vocabulary.special.bos);
  const { bos, eos } = vocabulary.special;
  return [
    { type: "accepted", prompt: "", promptTokens: tokens.length },
    {
      type: "tokens",
      tokens: hasAddedLead && !isPrompt ? tokens.slice(1) : tokens,
      text: promptText(prompt),
      chatTemplate: templateSource,
      bos,
      eos,
    },
    { type: "done", stats: NO_STATS },
  ];
}
