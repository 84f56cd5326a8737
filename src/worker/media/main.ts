// The media worker: holds one Whisper model or one Piper voice.
import pLimit from "p-limit";
import { toFailure } from "../../errors/errors.js";
import { LIMITS } from "../../input/limits.js";
import type { BackendStart, MediaBackend } from "../../protocol/backends.js";
import type { WorkerStarted } from "../../protocol/worker.js";
import { listenOnLoopback, operationsServer } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";
import { type WithLock, LockClient, LockGate } from "../compute-lock.js";

try {
  const { spec: start, onOrder } = await receiveSpec<BackendStart<MediaBackend>>();
  const [gate, oneAtATime] = [new LockGate(new LockClient(tellParent), "request"), pLimit(1)];
  onOrder(gate.obey);
  const withLock: WithLock = (step) => oneAtATime(() => gate.run(step));
  const load =
    start.backend.kind === "whisper" ? (await import("./whisper.js")).whisper : (await import("./piper.js")).piper;
  const server = operationsServer(start, await load(start, withLock), LIMITS.mediaRequests);
  tellParent<WorkerStarted>({ type: "ready", port: await listenOnLoopback(server) });
} catch (error) {
  tellParent<WorkerStarted>({ type: "failed", failure: toFailure(error) });
}
