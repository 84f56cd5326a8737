// The program of an InferenceService's pod: fetches one artifact, and serves it.
import { once } from "node:events";
import { join } from "node:path";
import { S3Store } from "../../blobs/s3.js";
import { artifactName, getVerified } from "../../blobs/store.js";
import { WORKER_PORT, type WorkerPodSpec } from "../../protocol/pod.js";
import { fail, patiently, podVariable } from "./environment.js";
import { PodServer } from "./worker-server.js";
import { EngineClient } from "../text/engine-client.js";
import { partsOf } from "../text/server.js";

try {
  const { name, artifact, sha256, s3, start } = JSON.parse(podVariable("spec")) as WorkerPodSpec;
  const server = new PodServer(name);
  await once(server.http.listen(WORKER_PORT, process.env.PADDOCK_POD_HOST), "listening");
  process.on("SIGTERM", () => void server.drain().then(() => process.exit(0)));

  // A folder for each artifact, so that teardown also finds what a killed pod left half-written.
  const modelPath = join(podVariable("folder"), artifact, "model.gguf");
  console.error(`Fetching ${artifactName(artifact)}`);
  await patiently(() => getVerified(new S3Store(s3), artifactName(artifact), modelPath, sha256));
  console.error("Loading");
  const settings = { ...start, modelPath, token: podVariable("token") };
  // No other process waits for the pod's cores.
  const engine: EngineClient = new EngineClient(settings, () => engine.post({ type: "lock_granted", overdue: false }));
  // An exit would wait for the stuck thread. With the port closed, requests fail and the kubelet restarts the container.
  void engine.stalled.then((why) => {
    console.error(`The worker ${why}.`);
    server.http.close().closeAllConnections();
  });
  server.serve(await partsOf(engine, settings));
  console.error("Ready");
} catch (error) {
  fail(error);
}
