// The worker program: holds one artifact, and serves it on a loopback port.
import { toFailure } from "../../common/errors.js";
import type { WorkerStart, WorkerStarted } from "../../common/protocol/worker.js";
import { headOf } from "../engine/head.js";
import { Model } from "../llama/model.js";
import { listenOnLoopback } from "../operations-server.js";
import { receiveSpec, tellParent } from "../parent.js";
import { EngineClient } from "./engine-client.js";
import { Prompter } from "./prompter.js";
import { createWorkerServer } from "./server.js";

try {
  const { spec: start, onOrder } = await receiveSpec<WorkerStart>();
  const engine = new EngineClient(start, tellParent);
  onOrder((order) => engine.post(order));
  const { model: pointer, loaded } = await engine.loaded;
  const model = new Model(pointer);
  const server = createWorkerServer({
    engine,
    prompter: Prompter.of(model, start.contextTokens),
    operations: headOf(model) ? ["score", "embed", "tokenize"] : ["generate", "embed", "tokenize"],
    token: start.token,
  });
  tellParent<WorkerStarted>({ type: "ready", port: await listenOnLoopback(server), loaded });
} catch (error) {
  tellParent<WorkerStarted>({ type: "failed", failure: toFailure(error) });
}
