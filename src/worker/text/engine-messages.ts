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
import { outranks, type Priority, type LockOrder, type LockRequest } from "../../protocol/compute-lock.js";
import type { EngineGenerateRequest } from "../engine/generation.js";
import type { EngineScoreRequest } from "../engine/scoring.js";
import type { TurnIds } from "../engine/work.js";

export type EngineRequest = { priority: Priority; turnIds?: TurnIds } & (
  ({ kind: "generate" } & EngineGenerateRequest) | ({ kind: "score" | "embed" } & EngineScoreRequest)
);
export type EngineEvent = GenerationEvent | ScoringEvent | VectorsEvent | Done | Failed;

export interface Addressed {
  id: number;
  event: EngineEvent;
}

/** `interrupts` is shared memory that counts the unread interrupts, so that the engine sees them inside a blocking call. */
export type EngineStart = WorkerStart & { interrupts: Int32Array };

export type EngineLoaded = { type: "loaded"; model: bigint; loaded: Loaded } | Failed;
export type ToEngine =
  | { type: "run"; id: number; request: EngineRequest }
  | { type: "cancel"; id: number }
  | { type: "prepare"; request: PrepareRequest }
  | LockOrder;
export type FromEngine = { type: "events"; events: Addressed[] } | LockRequest | EngineLoaded;

/** Work between turns gives way to these at once. */
export function isInterrupt(message: ToEngine): boolean {
  if (message.type === "run") return outranks(message.request.priority, "ahead");
  return message.type === "lock_contested" && outranks(message.rival, "ahead");
}
