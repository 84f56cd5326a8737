// A stand-in for KServe's controller in Standard mode: a Deployment for each service, and the service's status.
import { kube, reconcile } from "./admin.js";

/** It leaves alone the namespaces whose name begins with "unwatched". */
export function startKServe() {
  const seen = new Map();
  reconcile("inferenceservices", async ({ apiVersion, kind, metadata, spec, status }) => {
    const { name, namespace, uid, generation } = metadata;
    if (metadata.deletionTimestamp || namespace.startsWith("unwatched")) return;
    const { minReplicas: replicas, ...pod } = { ...spec.predictor, maxReplicas: undefined };
    const selector = { "serving.kserve.io/inferenceservice": name };
    const wanted = {
      metadata: {
        name: `${name}-predictor`,
        ownerReferences: [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }],
      },
      spec: {
        replicas,
        selector: { matchLabels: selector },
        template: { metadata: { labels: { ...metadata.labels, ...selector } }, spec: pod },
      },
    };
    const path = `deployments/${name}-predictor`;
    if (seen.get(uid) !== generation) {
      await kube("PUT", namespace, path, wanted).catch(() => kube("POST", namespace, "deployments", wanted));
      seen.set(uid, generation);
    }
    const { availableReplicas, conditions = [] } = (await kube("GET", namespace, path)).status;
    const { reason, message } = conditions.find(({ type }) => type === "ReplicaFailure") ?? {
      reason: "MinimumReplicasUnavailable",
    };
    const ready =
      availableReplicas > 0 ? { status: "True", reason: "Available" } : { status: "False", reason, message };
    if (status?.conditions[0].reason === ready.reason) return;
    await kube("PATCH", namespace, `inferenceservices/${name}/status`, {
      status: {
        conditions: ["PredictorReady", "Ready"].map((type) => ({ type, ...ready })),
        address: { url: "http://127.0.0.1:1" },
      },
    });
  });
}
