import { randomUUID } from "node:crypto";
import { z } from "zod";
import { type Failure, notFound, PaddockError } from "../../../../errors/errors.js";
import { LIMITS } from "../../../../input/limits.js";
import { DAY_MS } from "../../../../input/time.js";
import { clockOf } from "../../../db/clock.js";
import { readStored } from "../../../db/json.js";
import type { Database, Tables } from "../../../db/schema.js";
import { failureSchema } from "../../../http/errors.js";
import type { Attempt } from "../../../tasks/attempt.js";
import type { TaskHandler } from "../../../tasks/outcome.js";
import { enqueue, tasksOf } from "../../../tasks/queue.js";
import { install, type InstallProgress, installProgressSchema, type InstallServices, removalOf } from "./install.js";
import { applySchema } from "./plan.js";

const KEPT_MS = 7 * DAY_MS;

const orderSchema = z.union([z.object({ apply: applySchema }), z.object({ remove: z.string() })]);
export type InstallOrder = z.infer<typeof orderSchema>;

export interface InstallJob {
  id: string;
  order: InstallOrder;
  state: Tables["installs"]["state"];
  progress?: InstallProgress;
  failure?: Failure;
}

/** Installs and removals, as rows that outlive a restart. */
export class Installs {
  constructor(private readonly db: Database) {}

  /** Returns the job's id, which is an unfinished one's if that does the same. */
  async start(order: InstallOrder): Promise<string> {
    const { db } = this;
    const [request, now] = [JSON.stringify(order), clockOf(db).latest()];
    const queued = await db.selectFrom("installs").select(["id", "request"]).where("state", "=", "queued").execute();
    const same = queued.find((row) => row.request === request);
    if (same) return same.id;
    if (queued.length >= LIMITS.queuedInstalls) {
      throw new PaddockError("overloaded", `${LIMITS.queuedInstalls} installs are waiting already. Try again later.`);
    }
    const oldest = clockOf(db).earliest() - KEPT_MS;
    await db.deleteFrom("installs").where("state", "!=", "queued").where("created_at", "<", oldest).execute();
    const id = randomUUID();
    await db.transaction().execute(async (transaction) => {
      await transaction.insertInto("installs").values({ id, request, state: "queued", created_at: now }).execute();
      await enqueue(transaction, "install", id);
    });
    return id;
  }

  list(): Promise<InstallJob[]> {
    return this.read();
  }

  async require(id: string): Promise<InstallJob> {
    const [job] = await this.read(id);
    if (job) return job;
    throw notFound(`There is no job ${id.slice(0, 60)}. GET /models/jobs lists them.`);
  }

  private async read(only?: string): Promise<InstallJob[]> {
    const all = this.db.selectFrom("installs").selectAll().orderBy("created_at");
    const rows = await (only === undefined ? all : all.where("id", "=", only)).execute();
    const tasks = await tasksOf(this.db, "install", installProgressSchema);
    return rows.map(({ id, request, state, progress, failure }) => ({
      id,
      order: readStored(orderSchema, "installs.request", id, request),
      state,
      progress: tasks.get(id)?.progress ?? readStored(installProgressSchema, "installs.progress", id, progress),
      failure: readStored(failureSchema, "installs.failure", id, failure),
    }));
  }
}

function endInstall(db: Database, { task }: Attempt, cause?: Failure): Promise<unknown> {
  const end = cause ? { state: "failed" as const, failure: JSON.stringify(cause) } : { state: "done" as const };
  const changes = { ...end, progress: task.progress };
  return db.updateTable("installs").set(changes).where("id", "=", task.subject).execute();
}

export const installHandler = (services: InstallServices & { db: Database }): TaskHandler => ({
  title: "Install",
  async run(attempt) {
    const { order } = await new Installs(services.db).require(attempt.subject);
    if ("remove" in order) await (await removalOf(services, order.remove))();
    else await install(services, order.apply, attempt.signal, (progress) => attempt.report(progress));
    return { kind: "done", commit: (transaction) => endInstall(transaction, attempt) };
  },
  fail: endInstall,
});
