import type {
  Done,
  Failed,
  GenerationEvent,
  Loaded,
  PrepareRequest,
  ScoringEvent,
  VectorsEvent,
  WorkerStart,
} from "../../protocol/worker.js";
import { outranks, type Priority, type TurnOrder, type TurnRequest } from "../../protocol/turns.js";
import type { GenerationTask } from "../engine/generation.js";
import type { ScoringTask } from "../engine/scoring.js";
import type { Lineage } from "../engine/work.js";

export type EngineRequest = { priority: Priority; lineage?: Lineage } & (
  ({ kind: "generate" } & GenerationTask) | ({ kind: "score" | "embed" } & ScoringTask)
);
export type EngineEvent = GenerationEvent | ScoringEvent | VectorsEvent | Done | Failed;

export interface Addressed {
  id: number;
  event: EngineEvent;
}

export type EngineStart = WorkerStart & { doorbell: SharedArrayBuffer };

export type EngineLoaded = { type: "loaded"; model: bigint; loaded: Loaded } | Failed;
export type ToEngine =
  | { type: "run"; id: number; task: EngineRequest }
  | { type: "cancel"; id: number }
  | { type: "prepare"; request: PrepareRequest }
  | TurnOrder;
export type FromEngine = { type: "events"; events: Addressed[] } | TurnRequest | EngineLoaded;

/** Work between turns gives way to these at once. */
export function ringsDoorbell(message: ToEngine): boolean {
  if (message.type === "run") return outranks(message.task.priority, "ahead");
  return message.type === "turn_contested" && outranks(message.rival, "ahead");
}
