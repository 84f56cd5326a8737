import type { Done, Failed, GenerationEvent, ScoringEvent } from "../../common/protocol/worker.js";
import type { Priority, TurnOrder, TurnRequest } from "../../common/protocol/turns.js";
import type { GenerationTask } from "../engine/generation.js";
import type { ScoringTask } from "../engine/scoring.js";

export type Task = { priority: Priority } & (
  ({ kind: "generate" } & GenerationTask) | ({ kind: "score" } & ScoringTask)
);
export type TaskEvent = GenerationEvent | ScoringEvent | Done | Failed;

/** The engine thread's first message. */
export type EngineLoaded = { type: "loaded"; model: bigint } | Failed;
/** With no task, it cancels the one that has this id. */
export type ToEngine = { id: number; task?: Task } | TurnOrder;
export type FromEngine = { id: number; event: TaskEvent } | TurnRequest;
