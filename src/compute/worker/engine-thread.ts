// The thread that owns the model. Its calls into libllama block, so HTTP and tokenizing stay on the main thread.
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { toFailure } from "../../common/errors.js";
import type { WorkerStart } from "../../common/protocol/worker.js";
import { Engine } from "../engine/engine.js";
import { generation } from "../engine/generation.js";
import { PrefixCache } from "../engine/prefix-cache.js";
import { rewardHeadOf, scoring } from "../engine/scoring.js";
import { LlamaContext } from "../llama/context.js";
import { Model } from "../llama/model.js";
import { Vocabulary } from "../llama/vocabulary.js";
import { Turn } from "../turn.js";
import type { EngineLoaded, FromEngine, Task, TaskEvent, ToEngine } from "./engine-messages.js";
import { StepLoop } from "./step-loop.js";

/** Twelve best-of-4 requests at once. Each sequence costs a row of logits. */
const SEQUENCES = 64;
/** Larger batches are no faster on a CPU, and a cancellation waits for the batch in flight. */
const BATCH_TOKENS = 256;

function serve(port: MessagePort, model: Model, start: WorkerStart): void {
  const context = new LlamaContext(model, {
    cells: start.poolTokens,
    sequences: SEQUENCES,
    batchTokens: BATCH_TOKENS,
    threads: start.threads,
  });
  const engine = new Engine(context, new PrefixCache(start.cacheBytes));
  const vocabulary = new Vocabulary(model);
  const head = rewardHeadOf(model);
  const cancels = new Map<number, () => void>();
  const turn = new Turn((request) => port.postMessage(request satisfies FromEngine));
  const loop = new StepLoop(engine, turn);

  function add(id: number, task: Task): void {
    const emit = (event: TaskEvent): void => port.postMessage({ id, event } satisfies FromEngine);
    const work = task.kind === "generate" ? generation(task, vocabulary, emit) : scoring(task, head, emit);
    const cancel = engine.add(
      work,
      {
        done: (stats) => emit({ type: "done", stats }),
        failed: (failure) => emit({ type: "failed", failure }),
      },
      task.priority,
    );
    cancels.set(id, cancel);
  }

  port.on("message", (message: ToEngine) => {
    if ("type" in message) turn.obey(message);
    else if (message.task) add(message.id, message.task);
    else {
      cancels.get(message.id)?.();
      cancels.delete(message.id);
    }
    loop.wake();
  });
}

const port = parentPort as MessagePort;
try {
  const start = workerData as WorkerStart;
  const model = Model.load(start.modelPath);
  serve(port, model, start);
  port.postMessage({ type: "loaded", model: model.pointer } satisfies EngineLoaded);
} catch (error) {
  port.postMessage({ type: "failed", failure: toFailure(error) } satisfies EngineLoaded);
}
