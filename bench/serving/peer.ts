import type { Conversation } from "../../src/prompt/conversation.js";
import { PYGMALION } from "../../src/prompt/formatter.js";
import { ownScope } from "../../src/protocol/scope.js";
import { chaiverseRequestOf } from "../../src/server/dialects/chaiverse/chat.js";
import { type Head, headOf, rewardOf } from "../../src/worker/engine/scoring.js";
import { LlamaModel } from "../../src/worker/llama/model.js";
import { Prompter } from "../../src/worker/text/prompter.js";
import { prepareScoring } from "../../src/worker/text/scoring.js";
import { BOT_NAME } from "../chats.js";
import { timed } from "../timing.js";
import type { LlamaServer } from "./llama-server.js";
import { PARAMS, type Responder } from "./workload.js";

/** A GGUF file that both sides serve. */
export class SharedModel {
  readonly prompter: Prompter;
  readonly head: Head | undefined;

  constructor(readonly path: string) {
    const model = LlamaModel.load(path);
    this.prompter = Prompter.of(model);
    this.head = headOf(model);
  }

  encode(text: string): number[] {
    return this.prompter.vocabulary.encode([{ text, inserted: true }]);
  }
}

export type Pair<T> = Record<"generator" | "reward", T>;

interface Completion {
  content: string;
  tokens_predicted: number;
}

/** Only the samplers that the job needs. */
export const PEER_SAMPLING = {
  samplers: ["top_k", "temperature"],
  top_k: PARAMS.top_k,
  temperature: 1,
  ignore_eos: true,
};

/**
 * Best-of-N as an app would build it on two llama-servers. `step` 0 drops one message at a time. Only the two
 * requests are timed: the peer gets its prompts cut and tokenized for free.
 */
export function peerResponder(servers: Pair<LlamaServer>, models: Pair<SharedModel>, step: number): Responder {
  return async ({ persona, history }) => {
    const asked = chaiverseRequestOf({ memory: persona, bot_name: BOT_NAME, chat_history: history }).input;
    const { conversation } = asked as { conversation: Conversation };
    const input = { kind: "chat", conversation, formatter: PYGMALION } as const;
    const { tokens } = models.generator.prompter.within(input, { tokens: PARAMS.max_input_tokens, step });
    const generated = await timed(() =>
      servers.generator.post<Completion[]>("/completion", {
        ...PEER_SAMPLING,
        prompt: tokens,
        n_predict: PARAMS.max_output_tokens,
        n_cmpl: PARAMS.best_of,
        seed: history.length,
        response_fields: ["content", "tokens_predicted"],
      }),
    );
    const replies = generated.result.map(({ content }) => content.replace(/^ +/, ""));
    const { accepted, request: tokenized } = prepareScoring(models.reward.prompter, {
      context: input,
      replies,
      window: { tokens: PARAMS.reward_max_token_input, step },
      maxReplyTokens: PARAMS.max_output_tokens,
      scope: ownScope(),
      priority: "request",
    });
    // One at a time, so that each text finds the context in the slot that the last one left.
    const scored = await timed(async () => {
      const scores: number[] = [];
      for (const content of tokenized.kind === "score" ? tokenized.texts : []) {
        const [hidden] = await servers.reward.post<{ embedding: number[][] }[]>("/embedding", {
          content,
          embd_normalize: -1,
        });
        scores.push(rewardOf((models.reward.head as Head)(Float32Array.from(hidden?.embedding[0] ?? []))));
      }
      return scores;
    });

    return {
      text: replies[scored.result.indexOf(Math.max(...scored.result))] as string,
      seconds: generated.seconds + scored.seconds,
      generatedTokens: generated.result.reduce((sum, each) => sum + each.tokens_predicted, 0),
      contextTokens: tokens.length,
      rewardInput: accepted.prompt,
    };
  };
}
