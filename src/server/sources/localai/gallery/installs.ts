import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { z } from "zod";
import { conflict, type Failure, notFound, PaddockError } from "../../../../errors/errors.js";
import { LIMITS } from "../../../../input/limits.js";
import { shownUri } from "../../../../input/secrets.js";
import { DAY_MS } from "../../../../input/time.js";
import { clockOf } from "../../../db/clock.js";
import { readStored } from "../../../db/json.js";
import type { Database, Tables } from "../../../db/schema.js";
import { failureSchema } from "../../../http/errors.js";
import type { Attempt } from "../../../tasks/attempt.js";
import type { TaskHandler } from "../../../tasks/outcome.js";
import { cancel, enqueue, tasksOf, untilStopped } from "../../../tasks/queue.js";
import type { ModelsFolder } from "../folder/models-folder.js";
import {
  install,
  type InstallProgress,
  installProgressSchema,
  type InstallServices,
  notRemovable,
  removableConfig,
  uninstall,
} from "./install.js";
import { applySchema } from "./plan.js";
import { stagingFolder } from "./staging.js";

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

const CANCELLED: Failure = { code: "cancelled", message: "The install was cancelled." };

export const jobName = ({ order, progress }: InstallJob): string =>
  "remove" in order
    ? order.remove
    : (progress?.name ?? order.apply.name ?? shownUri(order.apply.id ?? order.apply.url ?? ""));

/** Installs and removals, as rows that outlive a restart. */
export class Installs {
  constructor(
    private readonly db: Database,
    private readonly folder: ModelsFolder,
  ) {}

  /** Returns the job's id, which is an unfinished one's if that does the same. */
  async start(order: InstallOrder): Promise<string> {
    const { db } = this;
    const [request, now, id] = [JSON.stringify(order), clockOf(db).latest(), randomUUID()];
    return db.transaction().execute(async (transaction) => {
      const unfinished = transaction.selectFrom("installs").select(["id", "request"]).where("state", "=", "queued");
      const queued = await unfinished.execute();
      const same = queued.find((row) => row.request === request);
      if (same) return same.id;
      if ("apply" in order && queued.length >= LIMITS.queuedInstalls) {
        throw new PaddockError("overloaded", `${LIMITS.queuedInstalls} installs are waiting already. Try again later.`);
      }
      const oldest = clockOf(db).earliest() - KEPT_MS;
      await transaction
        .deleteFrom("installs")
        .where("state", "!=", "queued")
        .where("created_at", "<", oldest)
        .execute();
      await transaction.insertInto("installs").values({ id, request, state: "queued", created_at: now }).execute();
      await enqueue(transaction, "apply" in order ? "install" : "removal", id);
      return id;
    });
  }

  /** Cancels the unfinished installs of that name first, so that none of them brings it back. */
  async startRemoval(name: string): Promise<string> {
    const unfinished = (await this.list()).filter(
      (job) => job.state === "queued" && "apply" in job.order && jobName(job).replace(/^[^@/]+@/, "") === name,
    );
    const isThere = (await removableConfig(this.folder, name)) !== undefined;
    if (!isThere && unfinished.length === 0) throw await notRemovable(this.folder, name);
    for (const job of unfinished) await this.stop(job);
    return this.start({ remove: name });
  }

  /** What it had downloaded is deleted. */
  async cancel(id: string): Promise<InstallJob> {
    const job = await this.require(id);
    if ("remove" in job.order) throw conflict("A removal cannot be cancelled. Install the model again.");
    await this.stop(job);
    const ended = await this.require(id);
    if (ended.state === "done") {
      throw conflict(`It has finished. Remove the model with "paddock models remove ${jobName(ended)}".`);
    }
    return ended;
  }

  list(): Promise<InstallJob[]> {
    return this.read();
  }

  async require(id: string): Promise<InstallJob> {
    const [job] = await this.read(id);
    if (job) return job;
    throw notFound(`There is no job ${id.slice(0, 60)}. GET /models/jobs lists them.`);
  }

  private async stop(job: InstallJob): Promise<void> {
    const { db, folder } = this;
    const { id, progress } = job;
    const end = {
      state: "failed" as const,
      failure: JSON.stringify(CANCELLED),
      progress: progress && JSON.stringify(progress),
    };
    await db.transaction().execute(async (transaction) => {
      await transaction.updateTable("installs").set(end).where("id", "=", id).where("state", "=", "queued").execute();
      await cancel(transaction, "install", [id]);
    });
    await untilStopped(db, "install", id);
    // One that was waiting for another try has left its downloads.
    const isWanted = (await this.list()).some((other) => other.state === "queued" && jobName(other) === jobName(job));
    if (progress && !isWanted) await rm(stagingFolder(folder.path, progress.name), { recursive: true, force: true });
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

export const installHandler = (services: InstallServices & { db: Database; installs: Installs }): TaskHandler => ({
  title: "Install",
  async run(attempt) {
    const { db, folder, installs } = services;
    const { subject: id, signal } = attempt;
    const { order } = await installs.require(id);
    if ("remove" in order) await uninstall(folder, order.remove, signal);
    // A removal that was ordered first must not undo this.
    else if ((await tasksOf(db, "removal", z.unknown())).size > 0) return { kind: "wait" };
    else {
      const report = (progress: InstallProgress): void => attempt.report(progress);
      const isCancelled = async (): Promise<boolean> => (await installs.require(id)).state !== "queued";
      await attempt.outside(() => install(services, order.apply, { signal, report, isCancelled }));
    }
    return { kind: "done", commit: (transaction) => endInstall(transaction, attempt) };
  },
  fail: endInstall,
});
