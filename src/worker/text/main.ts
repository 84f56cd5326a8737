// The worker program: holds one artifact, and serves it on a loopback port.
import type { Heartbeat } from "../../protocol/heartbeat.js";
import type { WorkerStart } from "../../protocol/worker.js";
import { startWorker } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";
import { EngineClient } from "./engine-client.js";
import { createWorkerServer, partsOf } from "./server.js";

await startWorker(async () => {
  const { spec: start, onOrder } = await receiveSpec<WorkerStart>();
  const engine = new EngineClient(start, tellParent);
  onOrder((order) => engine.post(order));
  void engine.stalled.then((stuck) => tellParent<Heartbeat>({ type: "heartbeat", stuck }));
  const server = createWorkerServer(await partsOf(engine, start));
  return { server, loaded: (await engine.loaded).loaded };
});
