import { workersUsedBy } from "../../../models/models.js";
import { logWorkerState, modelOf, type Outcome, type StageContext } from "../stage.js";

/** Loads the recipe's workers, unless other models already have. */
export async function deploy(context: StageContext): Promise<Outcome> {
  const { runtime, signal, log } = context;
  const onWaiting = (entry: string): void => void log("WARNING", entry).catch(() => undefined);
  for (const worker of workersUsedBy(await modelOf(context))) {
    (await runtime.acquire(worker, signal, { onWaiting })).release(false);
    await logWorkerState(context, "INFO", worker);
  }
  return { kind: "done" };
}
