import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { logOf } from "../support/api.js";
import { fixture, scratch, until } from "../support/fixtures.js";
import { startHub } from "../support/hub.js";
import { kube } from "./support/admin.js";
import { install, kubectl } from "./support/installation.js";

let hub;
beforeAll(async () => {
  hub = await startHub();
  hub.add("a/b", fixture("tiny-llama"));
});

/** A folder is built by the server itself, so only its worker meets the fault. */
const SOURCES = { job: "a/b", worker: fixture("tiny-llama") };
const submissionOf = (role) => ({
  model_repo: SOURCES[role],
  generation_params: { max_input_tokens: 128, max_output_tokens: 4 },
});

async function failureOf(role, values, stage) {
  const site = await install({ pendingSeconds: 4, ...values });
  await stage?.(site);
  const server = await site.serve({ HF_ENDPOINT: hub.url });
  const info = await server.submit(submissionOf(role));
  expect([info.status, info.stage]).toEqual(["failed", role === "job" ? "build" : "deploy"]);
  expect(logOf(info)).toContain(info.error.message);
  await server.ok(`/models/${info.submission_id}/teardown`);
  expect((await server.info(info.submission_id)).error).toEqual(info.error);
  server.child.kill();
  return info.error.message;
}

const quota = ({ namespace }) =>
  kube("POST", namespace, "resourcequotas", {
    metadata: { name: "small" },
    spec: { hard: { "limits.memory": "1Mi" } },
  });
const nowhere = { nodeSelector: { pool: "none" } };
const without =
  (resource) =>
  async ({ namespace }) => {
    const { rules } = await kube("GET", namespace, "roles/paddock");
    await kube("PATCH", namespace, "roles/paddock", {
      rules: rules.map((rule) => (rule.resources.includes(resource) ? { ...rule, verbs: ["list"] } : rule)),
    });
  };

const CAUSES = [
  ["quota", {}, /quota is used up .*exceeded quota: small/, quota],
  ["no node", { jobs: nowhere, workers: nowhere }, /no node to run on .*didn't match Pod's node affinity/],
  ["image pull", { image: "missing" }, /cannot pull its image \(ImagePullBackOff/],
  [
    "out of memory",
    { image: "greedy" },
    /ran out of memory \(OOMKilled\) at its limit of \d+Mi.*last output was: allocating 90 GB/,
  ],
  ["crash", { image: "crashing" }, /crashed with exit code 132. Its last output was: Illegal instruction/],
];

test.concurrent.each([
  ...["job", "worker"].flatMap((role) => CAUSES.map((cause) => [role, ...cause])),
  ["job", "permission", {}, /missing a permission .*cannot create resource "jobs"/, without("jobs")],
  [
    "worker",
    "permission",
    {},
    /missing a permission .*cannot patch resource "inferenceservices"/,
    without("inferenceservices"),
  ],
  ["worker", "GPUs", { workers: { gpus: 2 } }, /no node to run on .*Insufficient nvidia.com\/gpu/],
  [
    "worker",
    "probe",
    { image: "deaf", loadSeconds: 10 },
    /not ready after 10 s: it fails its probe .*last output was: waiting for the driver/,
  ],
  ["worker", "no controller", { name: "unwatched" }, /KServe's controller may be down/],
])("a %s that fails for %s names it", async (role, _, values, message, stage) => {
  expect(await failureOf(role, values, stage)).toMatch(message);
});

test("an artifact that was damaged in S3 is not served", async () => {
  const site = await install();
  const server = await site.serve();
  const { submission_id: id } = await server.deploy(submissionOf("worker"));
  await server.ok(`/models/${id}/deactivate`);
  await until(async () => (await site.objects()).length === 0);
  const path = join(scratch(), "damaged");
  writeFileSync(path, "damaged");
  await site.store.put((await site.store.list("artifacts/"))[0], path);
  await server.ok(`/models/${id}/redeploy`);
  expect((await server.settled(id)).error.message).toMatch(/is damaged in the store/);
});

test("what no row wants is removed, and other people's objects are not", async () => {
  const site = await install();
  const template = { spec: { restartPolicy: "Never", containers: [{ name: "a", image: "missing" }] } };
  for (const [name, labels] of [
    ["stray", { "paddock.dev/instance": "paddock" }],
    ["theirs", { "paddock.dev/instance": "other" }],
  ]) {
    await kube("POST", site.namespace, "jobs", { metadata: { name, labels }, spec: { suspend: true, template } });
  }
  await site.serve();
  await expect.poll(() => site.objects(), { interval: 500 }).toEqual(["jobs/theirs"]);
});

test("a missing CRD is named, and the 404s of its clean-up hide nothing", async () => {
  const crd = ["customresourcedefinition", "inferenceservices.serving.kserve.io"];
  const serving = (value) =>
    kubectl([
      "patch",
      ...crd,
      "--type=json",
      "-p",
      JSON.stringify([{ op: "replace", path: "/spec/versions/0/served", value }]),
    ]);
  await serving(false);
  try {
    expect(await failureOf("worker")).toMatch(/no InferenceService CRD .*Install KServe/);
  } finally {
    await serving(true);
    await until(() =>
      kubectl(["get", "inferenceservices"]).then(
        () => true,
        () => false,
      ),
    );
  }
});
