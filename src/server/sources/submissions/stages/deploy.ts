import { workersUsedBy } from "../../../models/model.js";
import { logWorkerState, type Outcome, type StageContext, stagedModel } from "../stage.js";

/** Loads the model's workers, unless other models already have. */
export async function deploy(context: StageContext): Promise<Outcome> {
  const { runtime, signal, log } = context;
  const onWaiting = (entry: string): void => void log("WARNING", entry).catch(() => undefined);
  for (const worker of workersUsedBy(await stagedModel(context))) {
    (await runtime.acquire(worker, signal, { onWaiting })).release(false);
    await logWorkerState(context, "INFO", worker);
  }
  return { kind: "done" };
}
