import { isAbsolute } from "node:path";
import { PaddockError, toFailure } from "../../../errors/errors.js";
import { resolveSource } from "../../../hub/resolve.js";
import type { Progress } from "../../../protocol/job.js";
import { ADMIN, type Caller, requireOwner } from "../../accounts/caller.js";
import { restartTrial } from "../../arena/trials.js";
import { buildStatuses, isBuilt, sourceKey } from "../../tasks/artifacts.js";
import { appendLog, type LogLine, readLog } from "../../tasks/log.js";
import { untilStopped } from "../../tasks/queue.js";
import type { Collector } from "../../models/collector.js";
import { artifactsUsedBy, type Model } from "../../models/models.js";
import type { Database, SubmissionStatus } from "../../db/schema.js";
import { type FindingsByKind, findingsOf } from "../../evaluation/results.js";
import { modelsBehindEndpoints } from "../../models/endpoints.js";
import { requireRoom, requireSourceAccess } from "./admission.js";
import type { BlendSettings } from "./blend-settings.js";
import { insertSubmission } from "./insert.js";
import {
  type AnySettings,
  changeStatus,
  findSubmission,
  fromRow,
  isBlend,
  type Submission,
  updateSubmission,
} from "./record.js";
import { type Settings, slugOf } from "./settings.js";
import type { StageServices } from "./stage.js";

export interface SubmissionServices extends Pick<StageServices, "db" | "blobs" | "hub" | "models"> {
  collector: Pick<Collector, "sweep">;
  /** Lets a teardown be recorded on a full disk. */
  withReserve?: <T>(work: () => Promise<T>) => Promise<T>;
}

export interface SubmissionDetails extends Submission {
  /** Absent until it has been inspected. */
  model?: Model;
  progress?: Progress;
  evaluations?: FindingsByKind;
  log: LogLine[];
}

async function stopServing(db: Database, id: string, reason: string): Promise<void> {
  const endpoint = (await modelsBehindEndpoints(db)).get(id);
  if (endpoint) {
    throw new PaddockError(
      "conflict",
      `${id} serves the endpoint ${endpoint}. Promote another model as ${endpoint}, or remove the endpoint, first.`,
    );
  }
  await changeStatus(db, id, "inactive", reason);
}

/** What users do to submissions. Each action only changes rows; the reconciler and the collector do the rest. */
export class Submissions {
  constructor(private readonly services: SubmissionServices) {}

  async submit(given: AnySettings, givenToken: string | null, caller: Caller, urlKey?: string): Promise<string> {
    const hubToken = requireSourceAccess(caller, given, givenToken);
    const settings = isBlend(given) ? await this.withMemberIds(given) : given;
    return this.services.db.transaction().execute(async (db) => {
      await requireRoom(db, caller);
      return insertSubmission(db, { settings, hubToken, urlKey, developer: caller.name });
    });
  }

  /** The id of a submission that serves this source or is about to, making one if there is none. Needs no network. */
  async ensure(settings: Settings): Promise<string> {
    for (const submission of await this.ofSource(settings.model_repo)) {
      const { id, status } = submission;
      if (status === "pending" || (status === "deployed" && (await this.isCurrent(submission, settings.model_repo)))) {
        return id;
      }
    }
    return this.submit(settings, null, ADMIN);
  }

  /** By id, or by repository or folder: its newest deployed submission, or else its newest. */
  async find(name: string): Promise<Submission | undefined> {
    const { db, models } = this.services;
    const byId = await findSubmission(db, name);
    if (byId) return byId;
    const serving = await models.findServing(name);
    return serving ? findSubmission(db, serving.name) : (await this.ofSource(name))[0];
  }

  async require(name: string): Promise<Submission> {
    const submission = await this.find(name);
    if (submission) return submission;
    throw await this.services.models.notFound(name);
  }

  async details(name: string, { withLog = true } = {}): Promise<SubmissionDetails> {
    const { db, models } = this.services;
    const submission = await this.require(name);
    const model = await models.get(submission.id);
    const isBuilding = model && submission.status === "pending" && submission.stage === "build";
    const builds = isBuilding ? await buildStatuses(db, artifactsUsedBy(model)) : [];
    const progress = builds.find((build) => build.progress)?.progress;
    const evaluations = (await findingsOf(db, submission.id)).get(submission.id);
    return {
      ...submission,
      model,
      progress,
      evaluations,
      log: withLog ? await readLog(db, "submission", [submission.id]) : [],
    };
  }

  /** The caller's own or, for an admin, everyone's. Oldest first. */
  list(caller: Caller): Promise<{ id: string; status: SubmissionStatus }[]> {
    return this.services.db
      .selectFrom("submissions")
      .select(["id", "status"])
      .$if(caller.role !== "admin", (query) => query.where("developer_uid", "=", caller.name))
      .orderBy("created_at")
      .orderBy("version")
      .execute();
  }

  deactivate(name: string, caller: Caller): Promise<Submission> {
    return this.change(name, caller, async (db, { id, status }) => {
      if (status === "pending") {
        throw new PaddockError(
          "conflict",
          `${id} is still pending. Wait until it is deployed, or tear it down to cancel it.`,
        );
      }
      if (status === "deployed") await stopServing(db, id, "a request to deactivate it");
    });
  }

  redeploy(name: string, caller: Caller): Promise<Submission> {
    return this.change(name, caller, async (db, { id, status, retirement }) => {
      if (status === "failed" || status === "torndown") {
        throw new PaddockError("conflict", `${id} is ${status}, and cannot be redeployed. Submit it again.`);
      }
      if (status !== "inactive") return;
      await requireRoom(db, caller);
      // The evidence that retired it would do so again at once.
      if (retirement) await restartTrial(db, id);
      await updateSubmission(db, id, { stage: "deploy", retirement: null });
      await changeStatus(db, id, "pending", "a request to redeploy it");
    });
  }

  teardown(name: string, caller: Caller): Promise<Submission> {
    const tearDown = (): Promise<Submission> =>
      this.change(name, caller, async (db, { id, status }) => {
        if (status === "torndown") return;
        if (status === "deployed") await stopServing(db, id, "a request to tear it down");
        await changeStatus(db, id, "torndown", "a request to tear it down");
      });
    return this.services.withReserve?.(tearDown) ?? tearDown();
  }

  private async change(
    name: string,
    caller: Caller,
    action: (transaction: Database, submission: Submission) => Promise<void>,
  ): Promise<Submission> {
    const { db, collector } = this.services;
    const { id, developer } = await this.require(name);
    requireOwner(caller, developer, id);
    await db
      .transaction()
      .execute(async (transaction) => action(transaction, (await findSubmission(transaction, id)) as Submission));
    const changed = await this.require(id);
    if (changed.status === "torndown") await untilStopped(db, "submission", id);
    // The change stands whatever happens here, and the next sweep tries again.
    await collector.sweep().catch((error: unknown) => {
      return appendLog(db, "submission", id, {
        level: "WARNING",
        entry: `Clean-up failed, and will be tried again. ${toFailure(error).message}`,
      });
    });
    return changed;
  }

  /** A repository's name means another submission after each new one, so a blend keeps ids. */
  private async withMemberIds(settings: BlendSettings): Promise<BlendSettings> {
    const submissions: string[] = [];
    for (const name of settings.submissions) {
      const member = await this.require(name);
      if (isBlend(member.settings)) {
        throw new PaddockError("invalid_request", `${member.id} is itself a blend. List its members instead.`);
      }
      submissions.push(member.id);
    }
    const overrides = Object.entries(settings.override ?? {}).map(([name, override]) => {
      const id = submissions.includes(name) ? name : submissions[settings.submissions.indexOf(name)];
      if (id) return [id, override] as const;
      throw new PaddockError(
        "invalid_request",
        `override names ${name.slice(0, 200)}, which is not in submissions. Add it there, or remove it.`,
      );
    });
    return { ...settings, submissions, override: Object.fromEntries(overrides) };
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
    return rows.map(fromRow).filter(({ settings }) => !isBlend(settings) && fold(settings.model_repo) === fold(source));
  }

  /** Its files are still there and, if it came from a folder, that has not changed. */
  private async isCurrent({ id, findings, settings }: Submission, source: string): Promise<boolean> {
    const { db, blobs, hub, models } = this.services;
    const model = await models.get(id);
    for (const artifact of model ? artifactsUsedBy(model) : []) {
      if (!(await isBuilt(db, blobs, artifact))) return false;
    }
    const { base_repo: base, quantization } = settings as Settings;
    const folder = isAbsolute(source)
      ? await resolveSource(source, hub, { base, quantization }).catch(() => undefined)
      : undefined;
    return !folder || sourceKey(folder) === findings.sourceKey;
  }
}
