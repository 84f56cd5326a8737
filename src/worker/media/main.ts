// The media worker: holds one Whisper model or one Piper voice.
import pLimit from "p-limit";
import { LIMITS } from "../../input/limits.js";
import type { BackendStart, MediaBackend } from "../../protocol/backends.js";
import { LockClient, LockGate, type WithLock } from "../compute-lock.js";
import { operationsServer, startWorker } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";

await startWorker(async () => {
  const { spec: start, onOrder } = await receiveSpec<BackendStart<MediaBackend>>();
  const [gate, oneAtATime] = [new LockGate(new LockClient(tellParent), "request"), pLimit(1)];
  onOrder(gate.obey);
  const withLock: WithLock = (step) => oneAtATime(() => gate.run(step));
  const load =
    start.backend.kind === "whisper" ? (await import("./whisper.js")).whisper : (await import("./piper.js")).piper;
  return { server: operationsServer(start, await load(start, withLock), LIMITS.mediaRequests) };
});
