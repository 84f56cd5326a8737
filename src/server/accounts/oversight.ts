import { randomUUID } from "node:crypto";
import { sql } from "kysely";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { z } from "zod";
import { badKey, notFound, PaddockError } from "../../errors/errors.js";
import { timestamp } from "../../input/time.js";
import { clockOf } from "../db/clock.js";
import { readStored } from "../db/json.js";
import type { Database } from "../db/schema.js";
import { isPostgres } from "../db/transactions.js";
import { KEYLESS } from "./caller.js";
import type { Invites } from "./invites.js";
import type { Keys } from "./keys.js";
import type { RunningRequest, RunningRequests } from "./running.js";
import type { Usage } from "./usage.js";

/** How soon a server learns what another did, and how much usage a crash can lose. */
const ROUND_MS = 1000;
/** A server that has not reported for this long is gone. */
const GONE_MS = 15_000;
/** Keeps a statement within both databases' limits on parameters. */
const ROWS_AT_ONCE = 1000;
const SHOWN_NAME_CHARS = 200;

export const requestInfoSchema = z.object({
  id: z.string(),
  account: z.string(),
  key_id: z.string().nullable(),
  route: z.string(),
  model: z.string().nullable(),
  started_at: z.string(),
  prompt_tokens: z.number(),
  completion_tokens: z.number(),
});
export type RequestInfo = z.infer<typeof requestInfoSchema>;

function requestInfo({ id, caller, route, model, startedAt, tokens }: RunningRequest): RequestInfo {
  return {
    id,
    account: caller.name,
    key_id: caller.keyId ?? null,
    route,
    model: model?.slice(0, SHOWN_NAME_CHARS) || null,
    started_at: timestamp(startedAt),
    prompt_tokens: tokens.prompt_tokens,
    completion_tokens: tokens.completion_tokens,
  };
}

const cancelled = (): PaddockError =>
  new PaddockError("cancelled", "An admin cancelled this request. Ask them before you send it again.");

const locked = (): PaddockError =>
  badKey("This server has just been given its first key, and needs one from now on. Ask its admin for a key.");

const inParts = <T>(items: readonly T[]): T[][] =>
  Array.from({ length: Math.ceil(items.length / ROWS_AT_ONCE) }, (_, part) =>
    items.slice(part * ROWS_AT_ONCE, (part + 1) * ROWS_AT_ONCE),
  );

export interface OversightServices {
  db: Database;
  log: Logger;
  keys: Keys;
  invites: Invites;
  usage: Usage;
  running: RunningRequests;
}

/** Stops the requests that have lost their access or that an admin cancels, on every server, and stores the usage. */
export class Oversight {
  private readonly server = randomUUID();
  private readonly isShared: boolean;
  private readonly oneAtATime = pLimit(1);
  private readonly failing = new Set<unknown>();
  private readonly chores = [() => this.stopLapsed(), () => this.report(), () => this.services.usage.sync()];
  private timer?: NodeJS.Timeout;
  private hasReported = false;

  constructor(private readonly services: OversightServices) {
    this.isShared = isPostgres(services.db);
  }

  start(): void {
    this.timer = setInterval(() => this.oneAtATime.activeCount === 0 && void this.round(), ROUND_MS);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    await this.round();
  }

  /** Oldest first. Other servers' are as they last reported them. */
  async list(): Promise<RequestInfo[]> {
    const { db, running } = this.services;
    const others = db.selectFrom("running_requests").select(["id", "info"]).where("server", "!=", this.server);
    const rows = this.isShared ? await others.where("seen_at", ">", clockOf(db).running() - GONE_MS).execute() : [];
    return [
      ...running.all().map(requestInfo),
      ...rows.map(({ id, info }) => readStored(requestInfoSchema, "running_requests.info", id, info)),
    ].sort((a, b) => a.started_at.localeCompare(b.started_at));
  }

  async cancel(id: string): Promise<RequestInfo> {
    const { db, running } = this.services;
    const found = (await this.list()).find((request) => request.id === id);
    if (!found) throw notFound(`No request with that id is running. "paddock requests list" shows the ids.`);
    const own = running.all().find((request) => request.id === id);
    if (own) own.stop(cancelled());
    else await db.updateTable("running_requests").set({ is_cancelled: 1 }).where("id", "=", id).execute();
    return found;
  }

  async stopLapsed(): Promise<void> {
    const { keys, invites, running } = this.services;
    const errors = new Map<string | undefined, PaddockError>();
    for (const ids of inParts([...new Set(running.all().flatMap(({ caller }) => caller.keyId ?? []))])) {
      for (const [id, error] of [...(await keys.lapsed(ids)), ...(await invites.lapsed(ids))]) errors.set(id, error);
      if (await keys.exist()) for (const id of Object.values(KEYLESS)) errors.set(id, locked());
    }
    for (const request of running.all()) {
      const error = errors.get(request.caller.keyId);
      if (error && !request.isSpared) request.stop(error);
    }
  }

  /** A chore that keeps failing is logged once. */
  private round(): Promise<void> {
    return this.oneAtATime(async () => {
      for (const chore of this.chores) {
        try {
          await chore();
          this.failing.delete(chore);
        } catch (error) {
          if (!this.failing.has(chore)) this.services.log.error({ err: error }, "Could not check keys or store usage");
          this.failing.add(chore);
        }
      }
    });
  }

  /** Shows the other servers what runs here, and learns what they have cancelled. */
  private async report(): Promise<void> {
    const { db, running } = this.services;
    const requests = new Map(running.all().map((request) => [request.id, request]));
    if (!this.isShared || (requests.size === 0 && !this.hasReported)) return;
    this.hasReported = true;
    const round = randomUUID();
    for (const part of inParts([...requests.values()])) {
      const shared = { server: this.server, round, seen_at: clockOf(db).running() };
      const rows = await db
        .insertInto("running_requests")
        .values(part.map((request) => ({ ...shared, id: request.id, info: JSON.stringify(requestInfo(request)) })))
        .onConflict((conflict) => conflict.column("id").doUpdateSet({ ...shared, info: sql`excluded.info` }))
        .returning(["id", "is_cancelled"])
        .execute();
      for (const { id, is_cancelled } of rows) if (is_cancelled) requests.get(id)?.stop(cancelled());
    }
    const all = db.deleteFrom("running_requests");
    await all.where("server", "=", this.server).where("round", "!=", round).execute();
    await all.where("seen_at", "<", clockOf(db).running() - GONE_MS).execute();
    this.hasReported = requests.size > 0;
  }
}
