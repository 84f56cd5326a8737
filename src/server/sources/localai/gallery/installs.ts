import { randomUUID } from "node:crypto";
import type { Selectable, Updateable } from "kysely";
import { type Failure, PaddockError, toFailure } from "../../../../errors/errors.js";
import { LIMITS } from "../../../../input/limits.js";
import { DAY_MS } from "../../../../input/time.js";
import type { LeasedLoop } from "../../../db/leased-loop.js";
import type { Lease } from "../../../db/leases.js";
import { decideRetry } from "../../../db/retries.js";
import type { Database, Tables } from "../../../db/schema.js";
import { install, type InstallProgress, type InstallServices, removalOf } from "./install.js";
import type { Apply } from "./plan.js";

const KEPT_MS = 7 * DAY_MS;
const PROGRESS_INTERVAL_MS = 250;

export type Order = { apply: Apply } | { remove: string };

export interface InstallJob {
  id: string;
  order: Order;
  state: Tables["installs"]["state"];
  progress?: InstallProgress;
  failure?: Failure;
}

const fromRow = ({ id, request, state, progress, failure }: Selectable<Tables["installs"]>): InstallJob => ({
  id,
  order: JSON.parse(request) as Order,
  state,
  progress: progress ? (JSON.parse(progress) as InstallProgress) : undefined,
  failure: failure ? (JSON.parse(failure) as Failure) : undefined,
});

/** Installs and removals, as rows that outlive a restart. */
export class Installs {
  constructor(
    private readonly db: Database,
    private readonly loop: Pick<LeasedLoop, "wake">,
  ) {}

  /** Returns the job's id, which is an unfinished one's if that does the same. */
  async start(order: Order): Promise<string> {
    const [request, now] = [JSON.stringify(order), Date.now()];
    const queued = await this.db
      .selectFrom("installs")
      .select(["id", "request"])
      .where("state", "=", "queued")
      .execute();
    const same = queued.find((row) => row.request === request);
    if (same) return same.id;
    if (queued.length >= LIMITS.queuedInstalls) {
      throw new PaddockError("overloaded", `${LIMITS.queuedInstalls} installs are waiting already. Try again later.`);
    }
    await this.db
      .deleteFrom("installs")
      .where("state", "!=", "queued")
      .where("created_at", "<", now - KEPT_MS)
      .execute();
    const id = randomUUID();
    await this.db
      .insertInto("installs")
      .values({ id, request, state: "queued", next_run_at: now, created_at: now })
      .execute();
    this.loop.wake();
    return id;
  }

  async list(): Promise<InstallJob[]> {
    return (await this.db.selectFrom("installs").selectAll().orderBy("created_at").execute()).map(fromRow);
  }

  async require(id: string): Promise<InstallJob> {
    const row = await this.db.selectFrom("installs").selectAll().where("id", "=", id).executeTakeFirst();
    if (row) return fromRow(row);
    throw new PaddockError("not_found", `There is no job ${id.slice(0, 60)}. GET /models/jobs lists them.`);
  }
}

/** Runs one attempt at the leased job, and records how it went. */
export async function runInstall(
  services: InstallServices & { db: Database; firstRetryMs: number },
  lease: Lease,
): Promise<void> {
  const row = await services.db.selectFrom("installs").selectAll().where("id", "=", lease.id).executeTakeFirstOrThrow();
  const { order } = fromRow(row);
  const record = (changes: Updateable<Tables["installs"]>): Promise<unknown> =>
    lease.write((transaction) => transaction.updateTable("installs").set(changes).where("id", "=", lease.id).execute());
  let [reportedAt, latest] = [-Infinity, row.progress];
  function report(progress: InstallProgress): void {
    latest = JSON.stringify(progress);
    if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
    reportedAt = performance.now();
    record({ progress: latest }).catch(() => undefined);
  }
  try {
    if ("remove" in order) await (await removalOf(services, order.remove))();
    else await install(services, order.apply, lease.signal, report);
    await record({ state: "done", next_run_at: null, progress: latest });
  } catch (error) {
    const decision = decideRetry("Install", toFailure(error), row.attempts, services.firstRetryMs);
    if (decision.retry) await record({ attempts: decision.attempts, next_run_at: Date.now() + decision.delayMs });
    else await record({ state: "failed", next_run_at: null, failure: JSON.stringify(toFailure(error)) });
  }
}
