// The media worker: holds one Whisper model or one Piper voice.
import pLimit from "p-limit";
import { toFailure } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import type { BackendStart, MediaBackend } from "../../protocol/backends.js";
import type { WorkerStarted } from "../../protocol/worker.js";
import { listenOnLoopback, operationsServer } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";
import { type InTurn, Turn, TurnGate } from "../turn.js";

try {
  const { spec: start, onOrder } = await receiveSpec<BackendStart<MediaBackend>>();
  const [gate, oneAtATime] = [new TurnGate(new Turn(tellParent), "request"), pLimit(1)];
  onOrder(gate.obey);
  const inTurn: InTurn = (step) => oneAtATime(() => gate.run(step));
  const load =
    start.backend.kind === "whisper" ? (await import("./whisper.js")).whisper : (await import("./piper.js")).piper;
  const server = operationsServer(start, await load(start, inTurn), LIMITS.mediaRequests);
  tellParent<WorkerStarted>({ type: "ready", port: await listenOnLoopback(server) });
} catch (error) {
  tellParent<WorkerStarted>({ type: "failed", failure: toFailure(error) });
}
