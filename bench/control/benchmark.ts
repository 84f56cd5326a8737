import { once } from "node:events";
import { Agent, createServer, type IncomingMessage, request } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { randomInt } from "d3-random";
import pLimit from "p-limit";
import { jsonLine } from "../../src/protocol/ndjson.js";
import { percentile } from "../../src/statistics/estimates.js";
import { HOUR_MS } from "../../src/input/time.js";
import { freePort } from "../../src/worker/bridge/program.js";
import { listenOnLoopback, NO_STATS } from "../../src/worker/operations-server.js";
import { Invites } from "../../src/server/accounts/invites.js";
import { Keys } from "../../src/server/accounts/keys.js";
import { changeSettings } from "../../src/server/arena/settings.js";
import { openDatabase } from "../../src/server/db/open.js";
import { openPostgres } from "../../src/server/db/postgres.js";
import type { Database } from "../../src/server/db/schema.js";
import { seeded } from "../arena-world.js";
import { peakMegabytes } from "../processes.js";
import { startPostgres, startProgram } from "../programs.js";
import { withFolder } from "../server.js";
import { timed } from "../timing.js";
import { fillHistory, idOf, POOL } from "./history.js";

const [VOTERS, BATTLES, AT_ONCE, REPLIES] = [1000, 20_000, 128, 2000];
/** Chai's rate. */
const VOTES_A_SECOND = 12;
const PROBE_PAUSE_MS = 10;
export const DATABASES = ["sqlite", "postgres"] as const;
const TEXT = "A made-up line of an ordinary length, for a chat that no one has had. ";
const MESSAGES = Array.from({ length: 11 }, (_, index) => ({ role: index % 2 ? "assistant" : "user", content: TEXT }));
const ANSWER = [
  { type: "accepted", prompt: TEXT.repeat(11), promptTokens: 200 },
  { type: "text", candidate: 0, text: TEXT, tokens: [] },
  { type: "finished", candidate: 0, reason: "stop", tokenCount: 16 },
  { type: "done", stats: NO_STATS },
]
  .map(jsonLine)
  .join("");

interface Size {
  submissions: number;
  votes: number;
  /** How long refits are watched. */
  seconds: number;
}

const agent = new Agent({ keepAlive: true });

/** Not `fetch`, which would take a good share of the same cores. */
async function call(url: string, key: string, body?: object): Promise<Buffer> {
  const headers = { authorization: `Bearer ${key}`, "accept-encoding": "gzip" };
  const sent = request(url, { method: body ? "POST" : "GET", agent, headers }).end(JSON.stringify(body));
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  const answer = await buffer(response);
  if (response.statusCode !== 200) throw new Error(answer.toString());
  return answer;
}

const inMs = (seconds: number[]): object => ({
  p50Ms: 1000 * percentile(seconds, 50),
  p99Ms: 1000 * percentile(seconds, 99),
  maxMs: 1000 * Math.max(...seconds),
});

/** Battles that have been shown, each with its voter's token. */
async function deal(db: Database, submissions: number, count: number): Promise<[id: string, token: string][]> {
  const invites = await pLimit(8).map(Array(VOTERS), () => new Invites(db).create(HOUR_MS));
  const draw = randomInt.source(seeded(1));
  const battles = Array.from({ length: count }, (_, index) => {
    const [first, invite, reply] = [
      draw(POOL)(),
      invites[index % VOTERS],
      (): object => ({ text: TEXT.repeat(draw(1, 4)()), milliseconds: 1 }),
    ];
    const [model_a = "", model_b = ""] = [first, (first + draw(1, POOL)()) % POOL].map((each) =>
      idOf(submissions - 1 - each),
    );
    const texts = {
      scene: JSON.stringify({ conversation: { botName: "Ada", userName: "You", messages: MESSAGES } }),
      replies: JSON.stringify({ a: reply(), b: reply() }),
    };
    const row = {
      id: `b${index}`,
      state: "shown",
      voter: invite?.id,
      prepared: 0,
      tries_a: 1,
      model_a,
      model_b,
      ...texts,
      created_at: Date.now(),
    } as const;
    return { row, token: invite?.token ?? "" };
  });
  for (let start = 0; start < count; start += 1000) {
    await db
      .insertInto("battles")
      .values(battles.slice(start, start + 1000).map(({ row }) => row))
      .execute();
  }
  return battles.map(({ row, token }) => [row.id, token]);
}

type Dealt = Awaited<ReturnType<typeof deal>>;

const secondsOf = async (...asked: Parameters<typeof call>): Promise<number> =>
  (await timed(() => call(...asked))).seconds;

/** Sends one request after another, with a pause between, until `work` has ended. */
async function during(work: Promise<unknown>, pauseMs: number, send: () => Promise<number>): Promise<number[]> {
  let isOver = false;
  const ended = work.finally(() => (isOver = true));
  const waits: number[] = [];
  while (!isOver) waits.push((await Promise.all([send(), delay(pauseMs)]))[0]);
  await ended;
  return waits;
}

async function measure(
  { url, worker, key }: Record<"url" | "worker" | "key", string>,
  battles: Dealt,
  size: Size,
): Promise<Record<string, object>> {
  const board = (): Promise<number> => secondsOf(`${url}/v1/arena/leaderboard`, key);
  // It reads the database, and needs no fit.
  const unrelated = (): Promise<number> => secondsOf(`${url}/v1/arena/settings`, key);
  await unrelated();
  const firstBoard = board();
  const besideFirstFit = await during(firstBoard, PROBE_PAUSE_MS, unrelated);

  const added: number[] = [];
  for (let index = 0; index < 2 * REPLIES; index++) {
    const body = { model: idOf(size.submissions - 1), messages: MESSAGES, user: `user${index}` };
    added.push((await secondsOf(`${url}/v1/chat/completions`, key, body)) - (await secondsOf(worker, key, body)));
  }

  const vote = ([id, token]: Dealt[number], index: number): Promise<number> =>
    secondsOf(`${url}/v1/battles/${id}/vote`, token, { winner: index % 2 ? "a" : "b" });
  const trickle = battles.slice(BATTLES);
  const { result: waits, seconds } = await timed(() => pLimit(AT_ONCE).map(battles.slice(0, BATTLES), vote));

  const voting = Promise.all(
    trickle.map((battle, index) => delay((1000 * index) / VOTES_A_SECOND).then(() => vote(battle, index))),
  );
  const [others, boards, chaiverse, drawn] = await Promise.all([
    during(voting, PROBE_PAUSE_MS, unrelated),
    during(voting, 250, board),
    during(voting, 10_000, () => secondsOf(`${url}/latest_leaderboard`, key)),
    during(voting, 500, () => secondsOf(`${url}/v1/battles`, key, { character: "ada", message: "Hello." })),
  ]);
  return {
    addedToAReply: inMs(added.slice(REPLIES)),
    votes: { perSecond: BATTLES / seconds, ...inMs(waits) },
    firstLeaderboard: { seconds: await firstBoard, unrelatedRequest: inMs(besideFirstFit) },
    duringRefits: {
      unrelatedRequest: inMs(others),
      vote: inMs(await voting),
      battle: inMs(drawn),
      leaderboard: inMs(boards),
      chaiverseLeaderboard: inMs(chaiverse),
    },
  };
}

function benchmarkOn(kind: (typeof DATABASES)[number], size: Size): Promise<object> {
  return withFolder(async (folder) => {
    const cleanUps: (() => unknown)[] = [() => agent.destroy()];
    try {
      const postgres = kind === "postgres" ? await startPostgres(folder) : undefined;
      cleanUps.push(() => postgres?.stop());
      const [databaseUrl, data] = [postgres?.createDatabase() ?? "", join(folder, "data")];
      async function withDatabase<T>(use: (db: Database) => Promise<T>): Promise<T> {
        const database = await (databaseUrl ? openPostgres(databaseUrl) : openDatabase(data));
        return use(database.db).finally(() => database.close());
      }
      const { key, battles } = await withDatabase(async (db) => {
        await fillHistory(db, size);
        // The check for retirements runs after each vote, and retires no one.
        await changeSettings(db, { min_pool: POOL });
        const { key } = await new Keys(db).create({ name: "bench", role: "admin" });
        return { key, battles: await deal(db, size.submissions, BATTLES + VOTES_A_SECOND * size.seconds) };
      });
      const standIn = createServer((asked, response) => asked.resume().on("end", () => response.end(ANSWER)));
      const [worker, port] = [`http://127.0.0.1:${await listenOnLoopback(standIn)}`, await freePort()];
      cleanUps.push(() => standIn.close().closeAllConnections());
      const url = `http://127.0.0.1:${port}`;
      const program = fileURLToPath(new URL("server.ts", import.meta.url));
      const flags = ["--import", "tsx", program, databaseUrl, worker, data, String(port)];
      const server = await startProgram(process.execPath, flags, () => call(`${url}/healthz`, key));
      cleanUps.push(() => server.stop());
      const figures = await measure({ url, worker, key }, battles, size);
      const serverPeakMegabytes = peakMegabytes(server.child.pid as number);
      await server.stop("SIGKILL");
      const { count } = await withDatabase((db) =>
        db
          .selectFrom("votes")
          .select(({ fn }) => fn.countAll<number>().as("count"))
          .executeTakeFirstOrThrow(),
      );
      return { ...figures, votesLostToAKill: size.votes + battles.length - count, serverPeakMegabytes };
    } finally {
      for (const cleanUp of cleanUps.reverse()) await cleanUp();
    }
  });
}

export async function benchmarkControl({
  database,
  submissions,
  votes,
  seconds,
}: Size & { database?: string }): Promise<object> {
  const size = { submissions, votes, seconds };
  const results: Record<string, object> = { setup: size };
  for (const kind of DATABASES) if (kind === (database ?? kind)) results[kind] = await benchmarkOn(kind, size);
  return results;
}
