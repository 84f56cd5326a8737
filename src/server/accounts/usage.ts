import { sql } from "kysely";
import pLimit from "p-limit";
import { z } from "zod";
import { readStored } from "../db/json.js";
import type { Database } from "../db/schema.js";
import { RATE_NAMES, type RateLimits, type RateName, RATES, RateWindow, savedWindowSchema } from "./rates.js";

export const countsSchema = z.object({
  requests: z.number(),
  prompt_tokens: z.number(),
  /** They are among the prompt's. */
  cached_tokens: z.number(),
  completion_tokens: z.number(),
});
export type UsageCounts = z.infer<typeof countsSchema>;
export const NO_USAGE: UsageCounts = { requests: 0, prompt_tokens: 0, cached_tokens: 0, completion_tokens: 0 };
const COUNTS = countsSchema.keyof().options;

export const keyUsageSchema = countsSchema.extend({ key_id: z.string(), account: z.string() });
export type KeyUsage = z.infer<typeof keyUsageSchema>;

const windowsSchema = z.object({
  savedAt: z.number(),
  windows: z.partialRecord(z.enum(RATE_NAMES), savedWindowSchema),
});

/** Keeps a statement within both databases' limits on parameters. */
const ROWS_AT_ONCE = 500;

function sum(a: UsageCounts, b: Partial<UsageCounts>, factor: number = 1): UsageCounts {
  return Object.fromEntries(COUNTS.map((name) => [name, a[name] + factor * (b[name] ?? 0)])) as UsageCounts;
}

export const amountOf = (name: RateName, counts: Partial<UsageCounts>): number =>
  RATES[name].unit === "requests"
    ? (counts.requests ?? 0)
    : (counts.prompt_tokens ?? 0) + (counts.completion_tokens ?? 0);

interface Limited {
  windows: Map<RateName, RateWindow>;
  /** The stored counts that are in the windows already. */
  seen: UsageCounts;
}

/** Counts by key. They gather in memory, and `sync` adds them to the database and learns what other servers added. */
export class Usage {
  private readonly unsaved = new Map<string, KeyUsage>();
  private readonly limited = new Map<string, Limited>();
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly db: Database,
    /** Whether other servers use the database. */
    private readonly isShared: boolean,
    readonly now: () => number = () => performance.now(),
  ) {}

  add(key_id: string, account: string, counts: Partial<UsageCounts>): void {
    this.unsaved.set(key_id, { key_id, account, ...sum(this.unsaved.get(key_id) ?? NO_USAGE, counts) });
    this.charge(this.limited.get(key_id)?.windows ?? [], counts);
  }

  /** A key's windows, brought in line with the limits that it has now. */
  async windowsOf(key: string, limits: RateLimits): Promise<ReadonlyMap<RateName, RateWindow>> {
    const isLimited = RATE_NAMES.some((name) => limits[name] !== null);
    const known = this.limited.get(key) ?? (isLimited ? await this.oneAtATime(() => this.load(key)) : undefined);
    const windows = known?.windows ?? new Map<RateName, RateWindow>();
    for (const name of RATE_NAMES) {
      const [limit, window] = [limits[name], windows.get(name)];
      if (limit === null) windows.delete(name);
      else if (window) window.setLimit(limit, this.now());
      else windows.set(name, new RateWindow(limit, RATES[name].lengthMs));
    }
    return windows;
  }

  /** Of every key, or of one account's. What this server has counted is in it, even if it cannot be stored just now. */
  list(account?: string): Promise<KeyUsage[]> {
    return this.oneAtATime(async () => {
      const all = this.db.selectFrom("usage").select(["key_id", "account", ...COUNTS]);
      const stored = await (account === undefined ? all : all.where("account", "=", account)).execute();
      const rows = new Map(stored.map((row) => [row.key_id, row]));
      for (const [key, row] of this.unsaved) {
        if ((account ?? row.account) === row.account) rows.set(key, { ...row, ...sum(row, rows.get(key) ?? {}) });
      }
      return [...rows.values()].sort((a, b) => a.account.localeCompare(b.account) || a.key_id.localeCompare(b.key_id));
    });
  }

  sync(): Promise<void> {
    return this.oneAtATime(async () => {
      // In one order, so that two servers cannot deadlock.
      const keys = [...this.unsaved.keys()].sort();
      while (keys.length > 0) await this.save(keys.splice(0, ROWS_AT_ONCE));
      const limited = this.isShared ? [...this.limited.keys()] : [];
      while (limited.length > 0) await this.catchUp(limited.splice(0, ROWS_AT_ONCE));
    });
  }

  /** Charges what other servers have counted, but only to the limits that they knew of: a limit may have been removed. */
  private async catchUp(keys: string[]): Promise<void> {
    for (const row of await this.db.selectFrom("usage").selectAll().where("key_id", "in", keys).execute()) {
      const limited = this.limited.get(row.key_id) as Limited;
      const stored = readStored(windowsSchema, "usage.windows", row.key_id, row.windows);
      const kept = [...limited.windows].filter(([name]) => stored?.windows[name]);
      this.charge(kept, sum(row, limited.seen, -1));
      limited.seen = row;
    }
  }

  private charge(windows: Iterable<[RateName, RateWindow]>, counts: Partial<UsageCounts>): void {
    for (const [name, window] of windows) window.add(amountOf(name, counts), this.now());
  }

  private async save(keys: string[]): Promise<void> {
    const rows = keys.map((key) => {
      const windows = [...(this.limited.get(key)?.windows ?? [])].map(([name, each]) => [name, each.saved(this.now())]);
      const saved = { savedAt: Date.now(), windows: Object.fromEntries(windows) as object };
      return { ...(this.unsaved.get(key) as KeyUsage), windows: windows.length > 0 ? JSON.stringify(saved) : null };
    });
    const sums = COUNTS.map((name) => [name, sql`${sql.ref(`usage.${name}`)} + ${sql.ref(`excluded.${name}`)}`]);
    const changes = { ...(Object.fromEntries(sums) as object), windows: sql<string>`excluded.windows` };
    await this.db
      .insertInto("usage")
      .values(rows)
      .onConflict((conflict) => conflict.column("key_id").doUpdateSet(changes))
      .execute();
    for (const row of rows) {
      const [limited, since] = [this.limited.get(row.key_id), sum(this.unsaved.get(row.key_id) as KeyUsage, row, -1)];
      if (limited) limited.seen = sum(limited.seen, row);
      if (COUNTS.every((name) => since[name] === 0)) this.unsaved.delete(row.key_id);
      else this.unsaved.set(row.key_id, { key_id: row.key_id, account: row.account, ...since });
    }
  }

  /** The date is read only here, for the time since the windows were saved. A clock that went back takes none off. */
  private async load(key: string): Promise<Limited> {
    const loaded = this.limited.get(key);
    if (loaded) return loaded;
    const row = await this.db.selectFrom("usage").selectAll().where("key_id", "=", key).executeTakeFirst();
    const stored = readStored(windowsSchema, "usage.windows", key, row?.windows ?? null);
    const savedAt = this.now() - Math.max(0, Date.now() - (stored?.savedAt ?? 0));
    const limited: Limited = { windows: new Map(), seen: row ?? NO_USAGE };
    for (const name of RATE_NAMES) {
      const saved = stored?.windows[name];
      if (saved) limited.windows.set(name, RateWindow.restored(saved, RATES[name].lengthMs, savedAt));
    }
    this.limited.set(key, limited);
    return limited;
  }
}
