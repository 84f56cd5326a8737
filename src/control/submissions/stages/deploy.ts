import { both } from "../../catalog/recipe.js";
import { logWorkerState, modelOf, type Outcome, type StageContext } from "../stage.js";

/** Loads the recipe's workers, unless other models already have. */
export async function deploy(context: StageContext): Promise<Outcome> {
  const { runtime, signal } = context;
  for (const worker of both((await modelOf(context)).workers)) {
    (await runtime.acquire(worker, signal)).release(false);
    await logWorkerState(context, "INFO", worker);
  }
  return { kind: "done" };
}
