// The thread that owns the model. Its calls into libllama block, so HTTP and tokenizing stay on the main thread.
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { toFailure } from "../../common/errors.js";
import type { Loaded, PrepareRequest } from "../../common/protocol/worker.js";
import { Engine } from "../engine/engine.js";
import { generation } from "../engine/generation.js";
import { Lookahead } from "../engine/lookahead.js";
import { PrefixCache } from "../engine/prefix-cache.js";
import { rewardHeadOf, scoring } from "../engine/scoring.js";
import { tune } from "../engine/tune.js";
import type { Lineage, WorkListener } from "../engine/work.js";
import { LlamaContext } from "../llama/context.js";
import type { Model } from "../llama/model.js";
import { loadPlaced } from "../llama/placement.js";
import { Turn, TurnGate } from "../turn.js";
import { Doorbell } from "./doorbell.js";
import {
  type EngineLoaded,
  type EngineStart,
  type FromEngine,
  ringsDoorbell,
  type Task,
  type TaskEvent,
  type ToEngine,
} from "./engine-messages.js";
import { likelyNextPrompts, lineageOf } from "./next-turn.js";
import { Outbox } from "./outbox.js";
import { Prompter } from "./prompter.js";
import { StepLoop } from "./step-loop.js";
import { contextBudget, promptBudget } from "./tasks.js";

/** Twelve best-of-4 requests at once. Each sequence costs a row of logits. */
const SEQUENCES = 64;
/** A program answers sooner than this, and then there is nothing to prepare. */
const AHEAD_DELAY_MS = 50;

const port = parentPort as MessagePort;
const start = workerData as EngineStart;
const doorbell = new Doorbell(start.doorbell);
const turn = new Turn((request) => port.postMessage(request satisfies FromEngine));

async function load(): Promise<{ model: Model; context: LlamaContext; loaded: Loaded }> {
  const gate = new TurnGate(turn, "check");
  port.on("message", gate.obey);
  try {
    return await loadPlaced(start.modelPath, start.poolBytes, async (model, placement) => {
      const { poolTokens } = start;
      const task = { decodes: rewardHeadOf(model).length === 0, onGpu: placement.gpuLayers > 0, poolTokens };
      const tuning = "fixed" in start.tuning ? await tune(model, { ...task, ...start.tuning }, gate.run) : start.tuning;
      const context = new LlamaContext(model, { ...tuning, cells: poolTokens, sequences: SEQUENCES });
      return { model, context, loaded: { placement, tuning } };
    });
  } finally {
    port.off("message", gate.obey);
  }
}

function serve(model: Model, context: LlamaContext): void {
  const engine = new Lookahead(new Engine(context, new PrefixCache(start.cacheBytes)), doorbell.isRinging);
  const prompter = Prompter.of(model, start.contextTokens);
  const head = rewardHeadOf(model);
  const mayShift = start.shiftCache && context.canCloseGaps;
  const cancels = new Map<number, () => void>();
  const outbox = new Outbox((events) => port.postMessage({ type: "events", events } satisfies FromEngine));
  const loop = new StepLoop(engine, turn, outbox);

  function run(id: number, task: Task): void {
    const emit = (event: TaskEvent): void => outbox.add(id, event);
    const work = task.kind === "generate" ? generation(task, prompter.vocabulary, emit) : scoring(task, head, emit);
    const listener: WorkListener = {
      done: (stats) => emit({ type: "done", stats }),
      failed: (failure) => emit({ type: "failed", failure }),
    };
    cancels.set(id, engine.add({ ...work, lineage: task.lineage, mayShift }, listener, task.priority));
  }

  function prepare({ input, budget, maxReplyTokens, reply }: PrepareRequest): void {
    const fitted = budget && (head.length === 0 ? promptBudget : contextBudget)(prompter, budget, maxReplyTokens);
    engine.expect((lineageOf(input, budget) as Lineage).turn, () => likelyNextPrompts(prompter, input, reply, fitted));
  }

  port.on("message", (message: ToEngine) => {
    switch (message.type) {
      case "run":
        // Its prompt makes the next step a long one.
        outbox.flush();
        run(message.id, message.task);
        break;
      case "cancel":
        cancels.get(message.id)?.();
        cancels.delete(message.id);
        outbox.forget(message.id);
        break;
      case "prepare":
        prepare(message.request);
        return void setTimeout(() => loop.wake(), AHEAD_DELAY_MS);
      default:
        turn.obey(message);
    }
    loop.wake();
  });
}

port.on("message", (message: ToEngine) => ringsDoorbell(message) && doorbell.answer());
try {
  const { model, context, loaded } = await load();
  serve(model, context);
  port.postMessage({ type: "loaded", model: model.pointer, loaded } satisfies EngineLoaded);
} catch (error) {
  port.postMessage({ type: "failed", failure: toFailure(error) } satisfies EngineLoaded);
}
