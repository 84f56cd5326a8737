// A wall clock may step either way, so nothing that waits, expires or deletes reads it directly.
import { sql } from "kysely";
import { DAY_MS } from "../../input/time.js";
import type { Database, Tables } from "./schema.js";
import { isPostgres } from "./transactions.js";

const TICK_MS = 1000;
/** A lone server saves its clock only this often, unless something has happened to it. */
const SAVE_MS = 60_000;
/** Servers differ by up to a tick. A difference below this is no step. */
export const SLACK_MS = 5000;

/**
 * How long a server must have run before it believes a leap. A sleep or a stop looks just like a clock that is wrong,
 * but a wrong clock gets corrected. A night takes ten minutes, a month seven hours, and a year nearly four days.
 */
export const probationMs = (leapMs: number): number => Math.min(7 * DAY_MS, Math.max(10 * 60_000, leapMs / 100));

type State = Omit<Tables["clock"], "id">;

const monotonicMs = (): number => Number(process.hrtime.bigint() / 1_000_000n);
const stateAt = (running: number, passed: number): State => ({
  running,
  lead: passed - running,
  set_back: 0,
  leap: 0,
  leap_seen_at: 0,
});

/** Follows the wall clock to `wall`. */
function observe(state: State, wall: number): State {
  const { running, lead } = state;
  const passed = running + lead;
  const ahead = wall + state.set_back - passed;
  // A leap that takes back most of a step is its correction, and no time has gone by.
  const isStep = ahead < -SLACK_MS || (ahead > SLACK_MS && ahead > state.set_back / 2);
  const set_back = isStep ? Math.max(0, passed - wall) : state.set_back;
  const doubted = wall + set_back - passed;
  if (doubted <= SLACK_MS) return { ...state, set_back, leap: 0 };
  if (state.leap === 0) return { ...state, set_back, leap: doubted, leap_seen_at: running };
  const leap = doubted < state.leap - SLACK_MS ? doubted : state.leap;
  const isBelieved = running - state.leap_seen_at >= probationMs(leap);
  return isBelieved ? { ...state, set_back, lead: lead + leap, leap: 0 } : { ...state, set_back, leap };
}

/** For data that has no clock yet: the last time that it shows to have come, or its first if all are in the future. */
async function lastTimeIn(db: Database, wall: number): Promise<number> {
  const [past, future]: [number[], number[]] = [[], []];
  for (const table of ["battles", "completions", "task_logs"] as const) {
    const times = db.selectFrom(table).select("created_at").limit(1);
    const newest = await times.where("created_at", "<=", wall).orderBy("created_at", "desc").executeTakeFirst();
    const oldest = newest ? undefined : await times.orderBy("created_at").executeTakeFirst();
    if (newest) past.push(newest.created_at);
    if (oldest) future.push(oldest.created_at);
  }
  return past.length > 0 ? Math.max(...past) : future.length > 0 ? Math.min(...future) : wall;
}

/** The time as all the servers of one database know it. In a cluster the wall clock is PostgreSQL's. */
export class Clock {
  private state = stateAt(Date.now(), Date.now());
  /** When `state.running` was true. */
  private readAt = monotonicMs();
  private wall = (): number => Date.now();
  private savedAt = -Infinity;
  private timer?: NodeJS.Timeout;
  private ticking?: Promise<void>;

  /** For leases and due times. It counts the time for which any server has run, and never steps. */
  running(): number {
    return this.state.running + monotonicMs() - this.readAt;
  }

  /** A time that has surely come. Delete by this. */
  earliest(): number {
    return this.running() + this.state.lead;
  }

  /** A time that is surely not over. Stamp rows with this, and refuse by it what has expired. */
  latest(): number {
    const [state, wall] = [{ ...this.state, running: this.running() }, this.wall()];
    return Math.max(state.running + state.lead, wall + observe(state, wall).set_back);
  }

  /** What the wall clock shows at the time of a stamp. */
  toWall(stamp: number): number {
    return stamp - this.state.set_back;
  }

  /** Takes up the stored time, and keeps it from then on. */
  async start(db: Database, onError: (error: unknown) => void): Promise<void> {
    await db.transaction().execute(async (transaction) => {
      const stored = await this.read(transaction);
      const state = stored ?? stateAt(this.wall(), await lastTimeIn(transaction, this.wall()));
      const lastDue = transaction.selectFrom("tasks").select((eb) => eb.fn.max("due_at").as("at"));
      // Due times may be newer than the saved clock, or from another one. No task is to wait for that.
      const isAlone = !stored || !isPostgres(db);
      const skipped = isAlone ? Math.max(0, ((await lastDue.executeTakeFirst())?.at ?? 0) - state.running) : 0;
      const { running, lead, leap_seen_at } = state;
      this.state = { ...state, running: running + skipped, lead: lead - skipped, leap_seen_at: leap_seen_at + skipped };
      this.readAt = monotonicMs();
    });
    const tick = (): Promise<void> =>
      (this.ticking ??= this.tick(db)
        .catch(onError)
        .finally(() => (this.ticking = undefined)));
    await tick();
    this.timer = setInterval(() => void tick(), TICK_MS).unref();
  }

  async stop(db: Database): Promise<void> {
    clearInterval(this.timer);
    await this.ticking;
    this.savedAt = -Infinity;
    // A clock that could not be saved is only behind, and catches up.
    if (!isPostgres(db)) await this.tick(db).catch(() => undefined);
  }

  private async tick(db: Database): Promise<void> {
    if (!isPostgres(db)) return this.advance(db, this.state);
    await db.transaction().execute(async (transaction) => {
      this.savedAt = -Infinity;
      await this.advance(transaction, (await this.read(transaction)) ?? this.state);
    });
  }

  private async advance(db: Database, known: State): Promise<void> {
    const [running, readAt] = [Math.max(known.running, this.running()), monotonicMs()];
    const state = observe({ ...known, running }, this.wall());
    [this.state, this.readAt] = [state, readAt];
    const hasChanged = (["lead", "set_back", "leap"] as const).some((key) => state[key] !== known[key]);
    if (!hasChanged && running - this.savedAt < SAVE_MS) return;
    this.savedAt = running;
    await db
      .insertInto("clock")
      .values({ ...state, id: "clock" })
      .onConflict((conflict) => conflict.column("id").doUpdateSet(state))
      .execute();
  }

  private async read(db: Database): Promise<State | undefined> {
    if (isPostgres(db)) {
      const query = sql<{ now: number }>`select (extract(epoch from clock_timestamp()) * 1000)::bigint as now`;
      const { rows } = await query.execute(db);
      const difference = (rows[0] as { now: number }).now - monotonicMs();
      this.wall = () => monotonicMs() + difference;
    }
    return db.selectFrom("clock").select(["running", "lead", "set_back", "leap", "leap_seen_at"]).executeTakeFirst();
  }
}

const clocks = new WeakMap<object, Clock>();

/** A database shares its clock with its transactions. Until that is started, it runs on from the time of its first use. */
export function clockOf(db: Database): Clock {
  const { adapter } = db.getExecutor();
  if (!clocks.has(adapter)) clocks.set(adapter, new Clock());
  return clocks.get(adapter) as Clock;
}
