import { isAbsolute } from "node:path";
import { PaddockError, toFailure } from "../../common/errors.js";
import { resolveSource } from "../../common/hub/source.js";
import type { Progress } from "../../common/protocol/job.js";
import { buildStatuses, isBuilt, sourceKey } from "../catalog/artifacts.js";
import type { Collector } from "../catalog/collector.js";
import { artifactsOf, type Recipe } from "../catalog/recipe.js";
import type { LeasedLoop } from "../db/leased-loop.js";
import { REVOKED } from "../db/leases.js";
import type { Database, SubmissionStatus } from "../db/schema.js";
import {
  appendLog,
  changeStatus,
  findSubmission,
  fromRow,
  type LogLine,
  readLog,
  type Submission,
  updateSubmission,
} from "./record.js";
import { type Settings, slugOf } from "./settings.js";
import type { StageServices } from "./stage.js";

/** Until there are accounts, every caller is this one. */
const DEVELOPER = "admin";
/** Far more than one machine can build in a day. */
const MAX_PENDING = 256;

export interface SubmissionServices extends Pick<StageServices, "db" | "blobs" | "hub" | "models"> {
  pipeline: Pick<LeasedLoop, "wake" | "interrupt">;
  collector: Pick<Collector, "sweep">;
}

export interface SubmissionDetails extends Submission {
  /** Absent until the models have been inspected. */
  recipe?: Recipe;
  progress?: Progress;
  log: LogLine[];
}

/** What users do to submissions. Each action only changes rows; the reconciler and the collector do the rest. */
export class Submissions {
  constructor(private readonly services: SubmissionServices) {}

  async submit(settings: Settings, hubToken: string | null): Promise<string> {
    const slug = slugOf(settings.model_repo);
    const id = await this.services.db.transaction().execute(async (db) => {
      const pending = await db.selectFrom("submissions").select("id").where("next_run_at", "is not", null).execute();
      if (pending.length >= MAX_PENDING) {
        throw new PaddockError("overloaded", `${MAX_PENDING} submissions are pending. Wait for some to finish.`);
      }
      const last = await db
        .selectFrom("submissions")
        .select("version")
        .where("slug", "=", slug)
        .orderBy("version", "desc")
        .executeTakeFirst();
      const version = (last?.version ?? 0) + 1;
      const row = {
        id: `${slug}_v${version}`,
        slug,
        version,
        developer_uid: DEVELOPER,
        hub_token: hubToken,
        created_at: Date.now(),
      };
      await db
        .insertInto("submissions")
        .values({ ...row, status: "pending", stage: "inspect", settings: JSON.stringify(settings), findings: "{}" })
        .execute();
      await changeStatus(db, row.id, "pending", "its submission");
      return row.id;
    });
    this.services.pipeline.wake();
    return id;
  }

  /** The id of a submission that serves this source or is about to, making one if there is none. Needs no network. */
  async ensure(settings: Settings): Promise<string> {
    for (const submission of await this.ofSource(settings.model_repo)) {
      if (submission.status === "pending" || (submission.status === "deployed" && (await this.isCurrent(submission)))) {
        return submission.id;
      }
    }
    return this.submit(settings, null);
  }

  /** By id, or by repository or folder: its newest deployed submission, or else its newest. */
  async find(name: string): Promise<Submission | undefined> {
    const { db, models } = this.services;
    const byId = await findSubmission(db, name);
    if (byId) return byId;
    const serving = await models.findServing(name);
    return serving ? findSubmission(db, serving.name) : (await this.ofSource(name))[0];
  }

  async details(name: string): Promise<SubmissionDetails> {
    const { db, models } = this.services;
    const submission = await this.require(name);
    const recipe = (await models.get(submission.id))?.recipe;
    const isBuilding = recipe && submission.status === "pending" && submission.stage === "build";
    const builds = isBuilding ? await buildStatuses(db, artifactsOf(recipe)) : [];
    const progress = builds.find((build) => build.progress)?.progress;
    return { ...submission, recipe, progress, log: await readLog(db, submission.id) };
  }

  /** Oldest first. */
  list(): Promise<{ id: string; status: SubmissionStatus }[]> {
    return this.services.db
      .selectFrom("submissions")
      .select(["id", "status"])
      .orderBy("created_at")
      .orderBy("version")
      .execute();
  }

  deactivate(name: string): Promise<Submission> {
    return this.change(name, async (db, { id, status }) => {
      if (status === "pending") {
        throw new PaddockError(
          "conflict",
          `${id} is still pending. Wait until it is deployed, or tear it down to cancel it.`,
        );
      }
      if (status === "deployed") await changeStatus(db, id, "inactive", "a request to deactivate it");
    });
  }

  redeploy(name: string): Promise<Submission> {
    return this.change(name, async (db, { id, status }) => {
      if (status === "failed" || status === "torndown") {
        throw new PaddockError("conflict", `${id} is ${status}, and cannot be redeployed. Submit it again.`);
      }
      if (status !== "inactive") return;
      await updateSubmission(db, id, { stage: "deploy" });
      await changeStatus(db, id, "pending", "a request to redeploy it");
    });
  }

  teardown(name: string): Promise<Submission> {
    return this.change(name, async (db, { id, status }) => {
      if (status === "torndown") return;
      if (status === "deployed") await changeStatus(db, id, "inactive", "a request to tear it down");
      await updateSubmission(db, id, REVOKED);
      await changeStatus(db, id, "torndown", "a request to tear it down");
    });
  }

  private async change(
    name: string,
    action: (transaction: Database, submission: Submission) => Promise<void>,
  ): Promise<Submission> {
    const { db, pipeline, collector } = this.services;
    const { id } = await this.require(name);
    await db
      .transaction()
      .execute(async (transaction) => action(transaction, (await findSubmission(transaction, id)) as Submission));
    const changed = await this.require(id);
    if (changed.status === "torndown") await pipeline.interrupt(id);
    pipeline.wake();
    // The change stands whatever happens here, and the next sweep tries again.
    await collector.sweep().catch((error: unknown) => {
      return appendLog(db, id, {
        level: "WARNING",
        stage: null,
        entry: `Clean-up failed, and will be tried again. ${toFailure(error).message}`,
      });
    });
    return changed;
  }

  private async require(name: string): Promise<Submission> {
    const submission = await this.find(name);
    if (submission) return submission;
    throw await this.services.models.notFound(name);
  }

  /** Newest first. */
  private async ofSource(source: string): Promise<Submission[]> {
    const rows = await this.services.db
      .selectFrom("submissions")
      .selectAll()
      .where("slug", "=", slugOf(source))
      .orderBy("version", "desc")
      .execute();
    const fold = (name: string): string => (isAbsolute(name) ? name : name.toLowerCase());
    return rows.map(fromRow).filter(({ settings }) => fold(settings.model_repo) === fold(source));
  }

  /** Its files are still there and, if it came from a folder, that has not changed. */
  private async isCurrent({ id, settings: { model_repo: source }, findings }: Submission): Promise<boolean> {
    const { db, blobs, hub, models } = this.services;
    const model = await models.get(id);
    for (const artifact of model ? artifactsOf(model.recipe) : []) {
      if (!(await isBuilt(db, blobs, artifact))) return false;
    }
    const folder = isAbsolute(source) ? await resolveSource(source, hub).catch(() => undefined) : undefined;
    return !folder || sourceKey(folder) === findings.sourceKey;
  }
}
