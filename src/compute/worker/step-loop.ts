import type { TurnOrder, TurnRequest } from "../../common/protocol/worker.js";
import type { Engine } from "../engine/engine.js";

/** A busy worker computes at least this long before it hands over, so that the handover costs next to nothing. */
const SLICE_MS = 100;

/** Steps the engine while this worker has the turn: once for each pass of the event loop, so messages get in between. */
export class StepLoop {
  private turn: "none" | "wanted" | "held" | "recalled" = "none";
  private grantedAt = 0;
  private scheduled = false;

  constructor(
    private readonly engine: Pick<Engine, "busy" | "step">,
    private readonly request: (request: TurnRequest) => void,
  ) {}

  obey({ type }: TurnOrder): void {
    this.turn = type === "turn_granted" ? "held" : "recalled";
    if (type === "turn_granted") this.grantedAt = performance.now();
  }

  /** Call after anything that may have changed the work or the turn. */
  wake(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      this.advance();
    });
  }

  private advance(): void {
    const { engine } = this;
    if (engine.busy && (this.turn === "held" || this.turn === "recalled")) {
      engine.step();
      this.wake();
    }
    if (this.turn === "recalled" && (!engine.busy || performance.now() - this.grantedAt >= SLICE_MS)) {
      this.turn = "none";
      this.request({ type: "turn_returned" });
    }
    if (this.turn === "none" && engine.busy) {
      this.turn = "wanted";
      this.request({ type: "turn_wanted" });
    }
  }
}
