// The worker program: holds one artifact, and serves it on a loopback port.
import { once } from "node:events";
import type { AddressInfo } from "node:net";
import { toFailure } from "../../common/errors.js";
import type { TurnOrder } from "../../common/protocol/turns.js";
import type { WorkerStart, WorkerStarted } from "../../common/protocol/worker.js";
import { rewardHeadOf } from "../engine/scoring.js";
import { Model } from "../llama/model.js";
import { receiveSpec, tellParent } from "../parent.js";
import { EngineClient } from "./engine-client.js";
import { Prompter } from "./prompter.js";
import { createWorkerServer } from "./server.js";

try {
  const { spec: start, orders } = await receiveSpec<WorkerStart, TurnOrder>();
  const engine = await EngineClient.start(start, tellParent);
  const model = new Model(engine.modelPointer);
  const server = createWorkerServer({
    engine,
    prompter: Prompter.of(model, start.contextTokens),
    operation: rewardHeadOf(model).length === 0 ? "generate" : "score",
    token: start.token,
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  tellParent<WorkerStarted>({ type: "ready", port: (server.address() as AddressInfo).port });
  for await (const order of orders) engine.post(order);
} catch (error) {
  tellParent<WorkerStarted>({ type: "failed", failure: toFailure(error) });
}
