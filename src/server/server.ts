import type { Logger } from "pino";
import { BlobFolder } from "../blobs/folder.js";
import type { HubAccess } from "../hub/repository.js";
import { LIMITS } from "../input/limits.js";
import { Invites } from "./accounts/invites.js";
import { Keys } from "./accounts/keys.js";
import { newSecret } from "./accounts/secrets.js";
import { createArena } from "./arena/arena.js";
import { eraseExpired } from "./arena/retention.js";
import { Activity } from "./runtime/activity.js";
import { WorkerClient } from "./runtime/client.js";
import { runBuild } from "./tasks/build.js";
import { Collector } from "./models/collector.js";
import { type FolderOptions, openFolder } from "./sources/localai/open.js";
import { withVerifiedArtifacts } from "./tasks/integrity.js";
import { Models } from "./models/models.js";
import { batched } from "./db/batches.js";
import { LeasedLoop } from "./db/leased-loop.js";
import { type OpenDatabase, openDatabase } from "./db/open.js";
import { Evaluations } from "./evaluation/evaluations.js";
import { runEvaluation } from "./evaluation/runner.js";
import { SafetyFilter } from "./evaluation/safety-filter.js";
import { type AppOptions, createApp } from "./app.js";
import { type Address, listen, needsKeys } from "./http/listen.js";
import { Metrics } from "./dialects/metrics.js";
import { guessPublicUrl } from "./http/public-url.js";
import { Reserve } from "./db/reserve.js";
import type { Runtime } from "./runtime/runtime.js";
import { Endpoints } from "./chat/endpoints.js";
import { eraseOldImages } from "./dialects/media/generated-images.js";
import { chatReply } from "./chat/model-reply.js";
import { Drafts } from "./sources/submissions/drafts.js";
import { poolOf } from "./arena/entrants.js";
import { reconcile } from "./sources/submissions/reconciler.js";
import { Retirer } from "./arena/retirer.js";
import { parseSubmission } from "./sources/submissions/settings.js";
import { STAGES } from "./sources/submissions/stages/index.js";
import { Submissions } from "./sources/submissions/submissions.js";
import { runTraining } from "./training/runner.js";
import { Trainings } from "./training/trainings.js";

/** Two, so that one long download does not hold up every other model. */
const CONCURRENT_BUILDS = 2;
const CONCURRENT_STAGES = 8;
/** Actions sweep at once; this catches what failed or was cut short. */
const SWEEP_INTERVAL_MS = 10_000;

export interface ServerOptions extends FolderOptions, Omit<AppOptions, "isPublic" | "ownKey" | "whyNotReady"> {
  address: Address;
  dataFolder: string;
  hub: HubAccess;
  runtime: Runtime;
  /** By default, both are in the data folder. The server closes the database. */
  database?: OpenDatabase;
  blobs?: BlobFolder;
  log: Logger;
  /** Repositories or folders to serve from the start. `/readyz` waits for them. */
  preload?: string[];
  defaultModel?: string;
  maxUploadBytes?: number;
  /** Listen beyond loopback even with no keys. */
  allowInsecure?: boolean;
  /** What invite links begin with. */
  publicUrl?: string;
  /** Use idle time on conversations' next turns. On by default. */
  prepareAhead?: boolean;
  /** Evaluate each model once it is deployed. On by default. */
  evaluate?: boolean;
  /** Sent to the judge's URL. */
  judgeKey?: string;
  firstRetryMs?: number;
}

export interface RunningServer {
  url: string;
  /** The submission that serves each of `preload`. */
  preloaded: string[];
  /** Settles once the folder's models are installed and loaded as asked. */
  prepared: Promise<void>;
  /** An admin key that is stored nowhere, and ends with the server. */
  ownKey: string;
  close(): Promise<void>;
}

/** Puts a server together. The server takes over `runtime`, and closes it. */
export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const { address, dataFolder, hub, log, firstRetryMs = 1000 } = options;
  const preload = (options.preload ?? []).map((source) => parseSubmission({ model_repo: source }).settings);
  const reserve = new Reserve(dataFolder);
  const database = options.database ?? (await reserve.spendOn(() => openDatabase(dataFolder)));
  const { db } = database;
  const keys = new Keys(db);
  if (address.isPublic && !options.allowInsecure && !options.apiKeys?.length && !(await keys.exist())) {
    await database.close();
    throw needsKeys(address);
  }
  const blobs = options.blobs ?? (await BlobFolder.open(dataFolder));
  const runtime = blobs.isRemote ? options.runtime : withVerifiedArtifacts(options.runtime, db, blobs);
  const activity = new Activity();
  const workers = new WorkerClient(runtime, activity);

  const builds = new LeasedLoop({
    db,
    log,
    table: "artifacts",
    concurrency: blobs.isRemote ? CONCURRENT_STAGES : CONCURRENT_BUILDS,
    handle: (lease) =>
      activity
        .during("background", () =>
          reserve.spendInBackground(() => runBuild({ db, blobs, hub, runtime, firstRetryMs }, lease)),
        )
        .then(() => database.scrub()),
  });
  const local = openFolder({ db, blobs, hub, runtime, builds, log, firstRetryMs }, options);
  const services = { db, blobs, hub, runtime, workers, models: new Models(db, blobs, local.folderModels) };
  const safety = new SafetyFilter({ ...services, builds });
  const evaluating = {
    ...services,
    safety,
    activity,
    firstRetryMs,
    judgeKey: options.judgeKey,
    workers: new WorkerClient(runtime),
  };
  const evaluationQueue = new LeasedLoop({
    db,
    log,
    table: "evaluations",
    concurrency: 1,
    handle: (lease) => runEvaluation(evaluating, lease),
  });
  const evaluations = new Evaluations({
    ...services,
    safety,
    loop: evaluationQueue,
    automatic: options.evaluate ?? true,
  });
  const pipeline = new LeasedLoop({
    db,
    log,
    table: "submissions",
    concurrency: CONCURRENT_STAGES,
    async handle(lease) {
      const runStage = (): Promise<void> => reconcile({ services, stages: STAGES, firstRetryMs }, lease);
      await activity.during("background", () => reserve.spendInBackground(runStage));
      builds.wake();
      await evaluations.catchUp();
    },
  });
  const collector = new Collector({ ...services, builds, whileSweeping: database.whileSweeping });
  const submissions = new Submissions({
    ...services,
    pipeline,
    collector,
    withReserve: (work) => reserve.spendOn(work),
  });
  const arena = createArena({
    db,
    pool: poolOf(db),
    random: Math.random,
    reply: async (...request) => chatReply({ ...services, screen: await safety.screen(workers) }, ...request),
  });
  const retirer = new Retirer(db, arena);
  // One at a time: more would only slow each other.
  const battleQueue = new LeasedLoop({
    db,
    log,
    table: "battle_queue",
    concurrency: 1,
    handle: (lease) => arena.preparation.run(lease),
  });

  const trainingQueue = new LeasedLoop({
    db,
    log,
    table: "trainings",
    concurrency: 1,
    handle: (lease) =>
      activity
        .during("background", () => runTraining({ ...services, firstRetryMs }, lease))
        .then(() => pipeline.wake()),
  });
  const loops = [builds, pipeline, battleQueue, evaluationQueue, trainingQueue, local.loop];

  const scrub = (): Promise<void> => database.scrub();
  const chores = [
    () => retirer.retireIfAutomatic(),
    () => retirer.tearDownDue(),
    () => arena.preparation.requeueStale(),
    () => evaluations.catchUp(),
    () => eraseExpired(db),
    () => eraseOldImages(db),
    () => local.folderModels.releaseUnused(),
    () => collector.sweep(),
    () => collector.removeLeftovers(),
    scrub,
    () => reserve.keep(),
  ];
  const sweep = batched<void, void>(Infinity, async () => {
    for (const chore of chores) await chore().catch((error: unknown) => log.error({ err: error }, "Clean-up failed"));
    return [];
  });

  const preloaded: string[] = [];
  async function whyNotReady(): Promise<string | undefined> {
    if (preloaded.length < preload.length) return "the models to serve are being submitted";
    for (const id of preloaded) if ((await submissions.find(id))?.status === "pending") return `${id} is pending`;
    return local.whyNotReady();
  }

  const ownKey = newSecret("").secret;
  const publicUrl = (called: URL): string => options.publicUrl ?? guessPublicUrl(address, called);
  const app = createApp(
    {
      ...services,
      ...local,
      defaultModel: options.defaultModel,
      maxUploadBytes: options.maxUploadBytes ?? LIMITS.recordingBytes,
      metrics: new Metrics(runtime),
      log,
      keys,
      invites: new Invites(db),
      endpoints: new Endpoints(services),
      submissions,
      drafts: new Drafts(services),
      arena,
      evaluations,
      safety,
      trainings: new Trainings({ ...services, arena, submissions, loop: trainingQueue }),
      retirer,
      battleQueue,
      sweep,
      scrub,
      publicUrl,
      prepareAhead: options.prepareAhead ?? true,
    },
    { ...options, isPublic: address.isPublic, ownKey, whyNotReady },
  );
  const http = await listen(app, address).catch(async (error: unknown) => {
    await database.close();
    throw error;
  });
  const sweeps = setInterval(() => void sweep(), SWEEP_INTERVAL_MS);
  for (const loop of loops) loop.wake();
  async function close(): Promise<void> {
    clearInterval(sweeps);
    local.close();
    await Promise.all([http.close(), ...loops.map((loop) => loop.stop())]);
    // In a cluster the other servers sweep, and a stopping one must not wait for them.
    if (!blobs.isRemote) await sweep();
    await runtime.close();
    for (const client of [workers, evaluating.workers]) client.close();
    await database.close();
  }

  try {
    await reserve.keep();
    for (const settings of preload) preloaded.push(await submissions.ensure(settings));
  } catch (error) {
    await close();
    throw error;
  }
  const prepared = local.prepare(workers);
  // Whoever does not wait for it finds the failure at /readyz.
  prepared.catch(() => undefined);
  return { url: http.url, preloaded, prepared, ownKey, close };
}
