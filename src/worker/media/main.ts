// The media worker: holds one Whisper model or one Piper voice.
import { LIMITS } from "../../input/limits.js";
import type { BackendStart, MediaBackend } from "../../protocol/backends.js";
import { LockClient, LockGate } from "../compute-lock.js";
import { oneAtATime, type RunStep } from "../../fairness/fair-gate.js";
import { operationsServer, startWorker } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";

await startWorker(async () => {
  const { spec: start, onOrder } = await receiveSpec<BackendStart<MediaBackend>>();
  const [gate, accounts] = [new LockGate(new LockClient(tellParent), "request"), oneAtATime()];
  onOrder(gate.obey);
  const runStep: RunStep = (scope, signal, step) => accounts.run(scope, signal, () => gate.run(step));
  const load =
    start.backend.kind === "whisper" ? (await import("./whisper.js")).whisper : (await import("./piper.js")).piper;
  return { server: operationsServer(start, await load(start, runStep), LIMITS.mediaRequests) };
});
