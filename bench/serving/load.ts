import { setTimeout as delay } from "node:timers/promises";
import { Tunings } from "../../src/server/runtime/local/tunings.js";
import { type Chat, readChats } from "../chats.js";
import { type BenchServer, withServer } from "../server.js";
import { deploy, type ModelOptions, paddockResponder } from "./paddock.js";
import { childrenOf, cpuSeconds, peakMegabytes, processesOf, untilQuiet } from "../processes.js";
import { machine } from "./reply.js";
import { streamCompletion, type Streamed } from "./streams.js";
import { alternate, ratioOf, spreadOf, timed } from "../timing.js";
import { play, takeTurn } from "./workload.js";
import { api } from "../../src/cli/client.js";

const IDLE_SECONDS = 30;
const LONG_PROMPT_TOKENS = 2000;
const ACTIVE = 4;
/** Twice what a conversation of the default models takes, so that the crowd overflows the cache fivefold. */
const CACHE_MEGABYTES_EACH = 25;

export interface LoadOptions extends ModelOptions {
  chats: string;
  /** The other model of a battle. */
  opponent: string;
  rounds: number;
  conversations: number;
}

/** As in a battle, two models answer the same chat at once. Every chat is new, so nothing is cached. */
async function battleCost({ client }: BenchServer, ids: string[], chats: Chat[], rounds: number): Promise<object> {
  const newReplies = (): (() => Promise<unknown>)[] => {
    const chat = chats.pop() as Chat;
    return ids.map((id) => () => takeTurn(paddockResponder(client, id), structuredClone(chat)));
  };
  const [together, apart] = await alternate(rounds, [
    () => timed(() => Promise.all(newReplies().map((reply) => reply()))),
    () =>
      timed(async () => {
        for (const reply of newReplies()) await reply();
      }),
  ]);
  return ratioOf(apart, together);
}

/** The pauses of a stream while `busyId` reads a long prompt, and the longest that one of its chunks takes alone. */
async function stall(
  { client }: BenchServer,
  streamId: string,
  busyId: string,
  chunkTokens: number,
  first: number,
): Promise<object> {
  const read = async (tokens: number, start: number): Promise<Streamed> => {
    const prompt = Array.from({ length: tokens }, (_, index) => (index === 0 ? start : 500 + (index % 500)));
    const done = await streamCompletion(client.url, { model: busyId, prompt, best_of: 1, max_input_tokens: tokens }, 1);
    if (done.usage.prompt_tokens !== tokens) throw new Error("The long prompt was truncated");
    return done;
  };
  await read(LONG_PROMPT_TOKENS - chunkTokens, first);
  const lastChunk = await read(LONG_PROMPT_TOKENS, first);
  const stream = streamCompletion(client.url, { model: streamId, prompt: "Once upon a time", best_of: 1 }, 400);
  await delay(300);
  const long = await read(LONG_PROMPT_TOKENS, first + 1);
  const { arrivals } = await stream;
  const pauses = arrivals.slice(1).map((at, index) => (at - (arrivals[index] as number)) / 1000);
  return { longestPause: Math.max(...pauses), lastChunkAlone: lastChunk.seconds, wholePrompt: long.seconds };
}

async function idlePercent(server: BenchServer): Promise<object> {
  const pids = processesOf(server);
  await untilQuiet(pids);
  const before = cpuSeconds(pids);
  await delay(IDLE_SECONDS * 1000);
  return { percentOfCore: (100 * (cpuSeconds(pids) - before)) / IDLE_SECONDS, processes: pids.length };
}

async function describeCrowd(
  { client, pid }: BenchServer,
  conversations: number,
  rounds: { secondsPerReply: number }[],
): Promise<object> {
  const { memory } = await client.json(api.v1.system.$get);
  return {
    conversations,
    secondsPerReply: spreadOf(rounds.map((round) => round.secondsPerReply)).median,
    workersPeakMegabytes: peakMegabytes(...childrenOf(pid, "text")),
    reservedMegabytes: memory.reserved_bytes / 1e6,
  };
}

/** Two servers answer the same conversations. One of them has met nine times as many others, which are now idle. */
function crowdCost(options: LoadOptions, chats: Chat[]): Promise<object> {
  const talking = chats.slice(0, options.conversations);
  async function warmed(server: BenchServer, idle: Chat[]): Promise<() => ReturnType<typeof play>> {
    const respond = paddockResponder(server.client, await deploy(server.client, options));
    const own = structuredClone(talking);
    for (const group of [idle, own]) await play(respond, group, { turns: 1, active: ACTIVE });
    await untilQuiet(processesOf(server));
    return () => play(respond, own, { turns: 1, active: ACTIVE });
  }
  const flags = ["--no-prepare-ahead", "--cache-memory", String(CACHE_MEGABYTES_EACH * talking.length)];
  async function compare(few: BenchServer, many: BenchServer): Promise<object> {
    const [small, large] = await alternate(options.rounds, [
      await warmed(few, []),
      await warmed(many, chats.slice(talking.length)),
    ]);
    return {
      few: await describeCrowd(few, talking.length, small),
      many: await describeCrowd(many, chats.length, large),
    };
  }
  return withServer((few) => withServer((many) => compare(few, many), { flags }), { flags });
}

/** How paddock shares a machine: between two models, between a prompt and a stream, with nobody, and with a crowd. */
export async function benchmarkLoad(options: LoadOptions): Promise<Record<string, unknown>> {
  const shared = await withServer(async (server) => {
    const [id, opponent] = [
      await deploy(server.client, options),
      await deploy(server.client, { ...options, model: options.opponent }),
    ];
    const tunings = new Tunings(server.data).list();
    const chunkTokens = tunings.find(({ model }) => model.includes(options.model))?.tuning.chunkTokens as number;
    console.error("Measuring a battle, stalls and idle time");
    return {
      battleOverOneAfterTheOther: await battleCost(
        server,
        [id, opponent],
        readChats(options.chats, 2 * options.rounds, 1),
        options.rounds,
      ),
      streamOfTheSameModel: await stall(server, id, id, chunkTokens, 100),
      streamOfAnotherModel: await stall(server, opponent, id, chunkTokens, 200),
      idle: await idlePercent(server),
    };
  });
  console.error("Measuring a crowd");
  const crowd = await crowdCost(options, readChats(options.chats, 10 * options.conversations, options.rounds + 1));
  return { setup: { model: options.model, opponent: options.opponent, ...machine() }, ...shared, crowd };
}
