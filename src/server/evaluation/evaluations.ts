import { PaddockError } from "../../errors/errors.js";
import { type Models, requireServing } from "../models/models.js";
import type { EvaluationKind } from "../db/evaluation-schema.js";
import type { LeasedLoop } from "../db/leased-loop.js";
import { REVOKED } from "../db/leases.js";
import type { Database } from "../db/schema.js";
import { writeValues } from "../db/settings-table.js";
import { KINDS } from "./results.js";
import { EVALUATORS, suiteOf } from "./runner.js";
import type { SafetyFilter } from "./safety-filter.js";
import { type EvaluationSettings, readEvaluationSettings } from "./settings.js";

export interface EvaluationServices {
  db: Database;
  models: Models;
  safety: SafetyFilter;
  loop: Pick<LeasedLoop, "wake">;
  /** Whether a model is evaluated without being asked for. */
  automatic: boolean;
}

/** Starts it from its first step, and takes it from whoever runs it now. */
async function enqueue(db: Database, model: string, kind: EvaluationKind, version: string): Promise<void> {
  // The due times keep the kinds in their order.
  const due = Date.now() - KINDS.length + KINDS.indexOf(kind);
  const fresh = {
    state: "queued" as const,
    version,
    next_run_at: due,
    attempts: 0,
    steps: null,
    progress: null,
    failure: null,
  };
  await db
    .insertInto("evaluations")
    .values({ ...fresh, id: `${model}/${kind}`, model, kind })
    .onConflict((conflict) =>
      conflict
        .column("id")
        .doUpdateSet((eb) => ({ ...fresh, ...REVOKED, lease_counter: eb("evaluations.lease_counter", "+", 1) })),
    )
    .execute();
}

/** Decides what is to be evaluated. It only changes rows; the runner does the rest. */
export class Evaluations {
  constructor(private readonly services: EvaluationServices) {}

  /** Runs them again, but for those that are under way. With no kinds, all that are switched on. */
  async request(model: string, kinds?: readonly EvaluationKind[]): Promise<void> {
    await this.services.db.transaction().execute(async (db) => {
      await requireServing(db, model);
      const suite = await suiteOf(db);
      const rows = await db
        .selectFrom("evaluations")
        .select("kind")
        .where("model", "=", model)
        .where("next_run_at", "is not", null)
        .execute();
      for (const kind of kinds ?? KINDS) {
        const version = EVALUATORS[kind].version(suite);
        if (version === undefined && kinds) {
          throw new PaddockError("conflict", `No judge is set. Set one with "paddock evaluation judge=MODEL".`);
        }
        if (version !== undefined && !rows.some((row) => row.kind === kind)) await enqueue(db, model, kind, version);
      }
    });
    this.services.loop.wake();
  }

  /** Queues what a serving model lacks, or has only at another version. It can run at any time. */
  async catchUp(): Promise<void> {
    const { automatic, loop } = this.services;
    await this.services.db.transaction().execute(async (db) => {
      const suite = await suiteOf(db);
      const serving = db.selectFrom("models").select("name").where("state", "=", "serving");
      await db
        .updateTable("evaluations")
        .set({ next_run_at: Date.now() })
        .where("state", "=", "queued")
        .where("next_run_at", "is", null)
        .where("model", "in", serving)
        .execute();
      for (const kind of KINDS) {
        const version = EVALUATORS[kind].version(suite);
        const ofKind = db.selectFrom("evaluations").select("model").where("kind", "=", kind);
        if (version === undefined) await db.deleteFrom("evaluations").where("kind", "=", kind).execute();
        else if (automatic) {
          const behind = await serving
            .where("name", "not in", ofKind.where("version", "=", version))
            .orderBy("created_at")
            .execute();
          for (const { name } of behind) await enqueue(db, name, kind, version);
        }
      }
    });
    loop.wake();
  }

  /** Refuses a judge or a safety model that cannot work, and then changes nothing. */
  async configure(changes: Partial<EvaluationSettings>, signal: AbortSignal): Promise<EvaluationSettings> {
    const { db, models, safety } = this.services;
    const settings = { ...(await readEvaluationSettings(db)), ...changes };
    if (settings.judge && !settings.judge_url && ("judge" in changes || "judge_url" in changes)) {
      const judge = await models.findServing(settings.judge);
      if (!judge) {
        throw await models.notFound(settings.judge, `The judge must be a deployed model, unless judge_url is set.`);
      }
      changes = { ...changes, judge: judge.name };
    }
    const write = async (transaction: Database): Promise<void> => {
      await writeValues(transaction, "evaluation_settings", changes);
      // A folder may have changed under the same name.
      if ("safety_model" in changes) {
        await transaction.updateTable("evaluations").set({ version: "" }).where("kind", "=", "safety").execute();
      }
    };
    await ("safety_model" in changes || changes.filter_candidates
      ? safety.adopt(settings.safety_model, signal, write)
      : write(db));
    await this.catchUp();
    return readEvaluationSettings(db);
  }
}
