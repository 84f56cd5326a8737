import { setTimeout as delay } from "node:timers/promises";
import pLimit from "p-limit";
import { CHAIVERSE_LIMITS } from "../../src/protocol/parameters.js";
import { BOT_NAME, type Chat } from "../chats.js";

export const PARAMS = {
  ...CHAIVERSE_LIMITS,
  best_of: 4,
  max_output_tokens: 24,
  top_k: 40,
  truncation_step: 0.25,
  stopping_words: [],
};

export interface Turn {
  text: string;
  seconds: number;
  /** Of every candidate. */
  generatedTokens: number;
  contextTokens: number;
  /** What the reward model saw before each candidate. */
  rewardInput: string;
}

/** Answers a chat whose last line is the user's. */
export type Responder<Each extends Turn = Turn> = (chat: Chat) => Promise<Each>;

export interface Pace {
  turns: number;
  /** How many conversations talk at once; the others wait for their turn. */
  active: number;
  pauseMs?: number;
}

export async function takeTurn<Each extends Turn>(respond: Responder<Each>, chat: Chat): Promise<Each> {
  chat.history.push({ sender: "user", message: chat.script.shift() as string });
  const turn = await respond(chat);
  if (turn.generatedTokens !== PARAMS.best_of * PARAMS.max_output_tokens) throw new Error("A candidate ended early");
  chat.history.push({ sender: BOT_NAME, message: turn.text });
  return turn;
}

/** Every chat takes `pace.turns` turns, and goes to the back of the line after each. */
export async function play<Each extends Turn>(
  respond: Responder<Each>,
  chats: Chat[],
  pace: Pace,
): Promise<{ turns: Each[]; secondsPerReply: number }> {
  const inLine = pLimit(pace.active);
  const turns: Each[] = [];
  const startedAt = performance.now();
  await Promise.all(
    chats.map(async (chat) => {
      for (let turn = 0; turn < pace.turns; turn++) {
        if (pace.pauseMs) await delay(pace.pauseMs);
        turns.push(await inLine(() => takeTurn(respond, chat)));
      }
    }),
  );
  return { turns, secondsPerReply: (performance.now() - startedAt) / 1000 / turns.length };
}
