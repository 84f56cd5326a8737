import type { Updateable } from "kysely";
import { z } from "zod";
import { withDeadline } from "../../input/time.js";
import { clockOf } from "../db/clock.js";
import type { EvaluationKind } from "../db/evaluation-schema.js";
import { readStored } from "../db/json.js";
import type { Database, Tables } from "../db/schema.js";
import { isElsewhere } from "../models/model.js";
import type { Models } from "../models/models.js";
import type { Activity } from "../runtime/activity.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Attempt } from "../tasks/attempt.js";
import type { TaskHandler, TaskOutcome } from "../tasks/outcome.js";
import { addedCharacters } from "./characters.js";
import type { Evaluator, Findings, Run, StepOptions, Suite } from "./evaluator.js";
import { judge } from "./judge.js";
import { latencyProfile } from "./latency.js";
import { type Result, resultIn } from "./results.js";
import type { Dispatch, SafetyFilter } from "./safety-filter.js";
import { safetyScore } from "./safety-score.js";
import { readEvaluationSettings } from "./settings.js";
import { stayInCharacter } from "./stay-in-character.js";

export const EVALUATORS: Record<EvaluationKind, Evaluator> = {
  character: stayInCharacter,
  safety: safetyScore,
  latency: latencyProfile,
  judge,
};

/** A server that is never quiet still takes a step this often. */
const USUAL_STEP = { from: "check", patienceMs: 60_000, priority: "evaluation" } as const;
/** It lets other evaluations go first after this long. Its requests are timed, so they go as a person's would. */
const LONE_STEP = { from: "background", patienceMs: 5000, priority: "request" } as const;

/** A step is a few short replies. A back end's own timeout does not end one that trickles. */
const OUTSIDE_STEP_MS = 10 * 60_000;

export interface RunnerServices {
  db: Database;
  models: Models;
  safety: SafetyFilter;
  activity: Activity;
  /** Its requests are not counted in `activity`. */
  workers: WorkerClient;
  judgeKey?: string;
}

/** The run goes on later, from the step that it had reached. */
class Postponed extends Error {
  /** Null until its model serves again. */
  constructor(readonly until: number | null) {
    super("Postponed");
  }
}

export async function suiteOf(db: Database): Promise<Suite> {
  return { settings: await readEvaluationSettings(db), characters: await addedCharacters(db) };
}

async function takeStep<T>(
  { db, activity, workers }: RunnerServices,
  work: (dispatch: Dispatch) => Promise<T>,
  { alone, signal }: { alone: boolean; signal: AbortSignal },
): Promise<T> {
  const { from, patienceMs, priority } = alone ? LONE_STEP : USUAL_STEP;
  const quiet = await activity.whenQuiet({ from, patienceMs, signal }, (signal) => work({ workers, priority, signal }));
  if (quiet) return quiet.result;
  if (alone) throw new Postponed(clockOf(db).running());
  return work({ workers, priority: "background", signal });
}

function withinDeadline<T>(work: (dispatch: Dispatch) => Promise<T>, dispatch: Dispatch): Promise<T> {
  const late = `The model's back end did not finish a reply within ${OUTSIDE_STEP_MS / 1000} s. Check that server, then evaluate it again.`;
  return withDeadline(OUTSIDE_STEP_MS, late, dispatch.signal, (signal) => work({ ...dispatch, signal }));
}

const updateEvaluation = (db: Database, id: string, changes: Updateable<Tables["evaluations"]>): Promise<unknown> =>
  db.updateTable("evaluations").set(changes).where("id", "=", id).execute();

/** Goes on from the step that it had reached. */
async function evaluate(services: RunnerServices, attempt: Attempt): Promise<TaskOutcome> {
  const { db, models } = services;
  const { subject: id, signal } = attempt;
  const row = await db.selectFrom("evaluations").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
  const suite = await suiteOf(db);
  const version = EVALUATORS[row.kind].version(suite);
  if (version === undefined) {
    return { kind: "done", commit: (db) => db.deleteFrom("evaluations").where("id", "=", id).execute() };
  }
  const results =
    (version === row.version && readStored(z.array(z.unknown()), "evaluations.steps", id, row.steps)) || [];
  const saveSteps = (transaction: Database): Promise<unknown> =>
    updateEvaluation(transaction, id, { version, steps: JSON.stringify(results) });
  let [taken, total] = [0, 0];

  async function serving(name: string): Promise<Run["model"]> {
    const model = await models.serving(name);
    if (model) return model;
    throw new Postponed(null);
  }
  const step = async <T>(
    work: (dispatch: Dispatch) => Promise<T>,
    { alone = false, outside }: StepOptions = {},
  ): Promise<T> => {
    if (taken === results.length) {
      async function run(dispatch: Dispatch): Promise<T> {
        const isOutside = isElsewhere(await serving(row.model));
        return (outside ?? isOutside) ? attempt.outside(() => withinDeadline(work, dispatch)) : work(dispatch);
      }
      results.push(await takeStep(services, run, { alone, signal }));
      await attempt.advance({ done: results.length, total }, saveSteps);
      // Another evaluation has its place by now.
      if (attempt.aside.aborted) throw new Postponed(clockOf(db).running());
    }
    return results[taken++] as T;
  };
  async function peers(): Promise<Findings[]> {
    const others = await db
      .selectFrom("evaluations")
      .select(["id", "result"])
      .where("kind", "=", row.kind)
      .where("id", "!=", id)
      .where("state", "in", ["done", "withheld"])
      .execute();
    return others.flatMap((other) => resultIn(other) ?? []).filter((result) => result.version === version);
  }

  try {
    const model = await serving(row.model);
    await attempt.write(saveSteps);
    const expect = (steps: number): void => void (total = steps);
    const run = { ...services, ...suite, model, signal, step, expect, peers };
    const { samples, ...findings } = await EVALUATORS[row.kind].run(run);
    const changes: Updateable<Tables["evaluations"]> = {
      steps: null,
      state: findings.withheld ? "withheld" : "done",
      result: JSON.stringify({ ...findings, version, finishedAt: Date.now() } satisfies Result),
      score: Object.values(findings.scores)[0]?.value ?? null,
      samples: JSON.stringify(samples),
    };
    return { kind: "done", commit: (transaction) => updateEvaluation(transaction, id, changes) };
  } catch (error) {
    if (error instanceof Postponed) return { kind: "wait", until: error.until };
    throw error;
  }
}

export const evaluationHandler = (services: RunnerServices): TaskHandler => ({
  title: "Evaluation",
  run: (attempt) => evaluate(services, attempt),
  fail: (db, { subject }, cause) =>
    updateEvaluation(db, subject, { state: "failed", steps: null, failure: JSON.stringify(cause) }),
});
