import { availableParallelism, cpus } from "node:os";
import type { Client } from "../src/cli/client.js";
import { follow, requireDeployed } from "../src/cli/follow.js";
import { mean, percentile } from "../src/control/submissions/stages/percentiles.js";
import { BOT_NAME, type Chat, readChats } from "./chats.js";
import { childPeaks, peakMegabytes } from "./memory.js";
import { modelFolder, seededRewardFolder } from "./models.js";
import { withServer } from "./server.js";

export interface ReplyOptions {
  chats: string;
  model: string;
  reward?: string;
  users: number;
  turns: number;
  rounds: number;
}

interface ChatReply {
  model_output: string;
  usage: { prompt_tokens: number; completion_tokens: number; prompt_tokens_details: { cached_tokens: number } };
  timings: Record<"queue_ms" | "prefill_ms" | "decode_ms" | "reward_ms", number>;
}
type Turn = ChatReply & { seconds: number };

const PARAMS = {
  best_of: 4,
  max_output_tokens: 24,
  top_k: 40,
  max_input_tokens: 512,
  stopping_words: [],
  reward_max_token_input: 256,
};

async function takeTurn(client: Client, id: string, chat: Chat, turn: number): Promise<Turn> {
  chat.history.push({ sender: "user", message: chat.script[turn] as string });
  const body = { memory: chat.persona, bot_name: BOT_NAME, chat_history: chat.history, ignore_eos: true, seed: turn };
  const startedAt = performance.now();
  const reply = await client.json<ChatReply>(`/models/${id}/chat`, body);
  const seconds = (performance.now() - startedAt) / 1000;
  if (reply.usage.completion_tokens !== PARAMS.best_of * PARAMS.max_output_tokens) {
    throw new Error("A candidate ended early");
  }
  chat.history.push({ sender: BOT_NAME, message: reply.model_output });
  return { ...reply, seconds };
}

/** Every user talks at once, with no pauses. Their first turns fill the caches, and are not timed. */
async function playRound(
  client: Client,
  id: string,
  chats: Chat[],
): Promise<{ turns: Turn[]; secondsPerReply: number }> {
  await Promise.all(chats.map((chat) => takeTurn(client, id, chat, 0)));
  const turns: Turn[] = [];
  const startedAt = performance.now();
  await Promise.all(
    chats.map(async (chat) => {
      for (let turn = 1; turn < chat.script.length; turn++) turns.push(await takeTurn(client, id, chat, turn));
    }),
  );
  return { turns, secondsPerReply: (performance.now() - startedAt) / 1000 / turns.length };
}

/** Returns the submission's id, and the most memory that any of its jobs took. */
async function deploy(
  client: Client,
  server: number,
  options: ReplyOptions,
): Promise<{ id: string; jobPeak: number | null }> {
  const submission = {
    model_repo: await modelFolder(options.model),
    reward_repo: options.reward ? await modelFolder(options.reward) : await seededRewardFolder("openai-community/gpt2"),
    quantization: "Q8_0",
    formatter: "pygmalion",
    generation_params: PARAMS,
  };
  let jobPeak = 0;
  const watch = setInterval(() => (jobPeak = Math.max(jobPeak, ...childPeaks(server, "job"))), 20);
  try {
    const { submission_id: id } = await client.json<{ submission_id: string }>("/models/submit", submission);
    requireDeployed(await follow(client, id, { print: () => undefined }));
    return { id, jobPeak: jobPeak || null };
  } finally {
    clearInterval(watch);
  }
}

/** Long chats, best of 4 by a GPT-2 reward, through the HTTP API. */
export function benchmarkReplies(options: ReplyOptions): Promise<Record<string, object>> {
  const { users, rounds: roundCount } = options;
  const chats = readChats(options.chats, users * roundCount, options.turns + 1);
  return withServer(async (client, server) => {
    const { id, jobPeak } = await deploy(client, server, options);
    const rounds = [];
    for (let round = 0; round < roundCount; round++) {
      console.error(`Round ${round + 1} of ${roundCount}`);
      rounds.push(await playRound(client, id, chats.slice(round * users, (round + 1) * users)));
    }

    const turns = rounds.flatMap((round) => round.turns);
    const perReply = rounds.map((round) => round.secondsPerReply);
    const waits = turns.map((turn) => turn.seconds);
    const phase = (name: keyof Turn["timings"]): number => mean(turns.map((turn) => turn.timings[name] / 1000));
    const phases = {
      queue: phase("queue_ms"),
      prefill: phase("prefill_ms"),
      decode: phase("decode_ms"),
      reward: phase("reward_ms"),
    };
    const [generator = null, reward = null] = childPeaks(server, "worker");
    return {
      setup: {
        model: options.model,
        cpu: cpus()[0]?.model,
        cores: availableParallelism(),
        users,
        timedReplies: turns.length,
      },
      secondsPerReply: {
        median: percentile(perReply, 50),
        fastestRound: Math.min(...perReply),
        slowestRound: Math.max(...perReply),
      },
      meanSecondsByPhase: {
        ...phases,
        other: Object.values(phases).reduce((rest, seconds) => rest - seconds, mean(waits)),
      },
      waitSeconds: { p50: percentile(waits, 50), p90: percentile(waits, 90) },
      meanPromptTokens: {
        seen: mean(turns.map(({ usage }) => usage.prompt_tokens)),
        computed: mean(turns.map(({ usage }) => usage.prompt_tokens - usage.prompt_tokens_details.cached_tokens)),
      },
      peakMegabytes: { server: peakMegabytes(server), conversion: jobPeak, generator, reward },
    };
  });
}
