// The worker program: holds one artifact, and serves it on a loopback port.
import { toFailure } from "../../errors/errors.js";
import type { WorkerStart, WorkerStarted } from "../../protocol/worker.js";
import { listenOnLoopback } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";
import { EngineClient } from "./engine-client.js";
import { createWorkerServer, partsOf } from "./server.js";

try {
  const { spec: start, onOrder } = await receiveSpec<WorkerStart>();
  const engine = new EngineClient(start, tellParent);
  onOrder((order) => engine.post(order));
  const server = createWorkerServer(await partsOf(engine, start));
  const { loaded } = await engine.loaded;
  tellParent<WorkerStarted>({ type: "ready", port: await listenOnLoopback(server), loaded });
} catch (error) {
  tellParent<WorkerStarted>({ type: "failed", failure: toFailure(error) });
}
