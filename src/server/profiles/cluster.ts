// Puts the cluster profile together. Only this file loads its libraries.
import { KubeConfig } from "@kubernetes/client-node";
import { BlobFolder } from "../../blobs/folder.js";
import { S3Store } from "../../blobs/s3.js";
import { invalid } from "../../errors/errors.js";
import { validate } from "../../input/validation.js";
import { requireKnownFormat } from "../db/format.js";
import type { OpenDatabase } from "../db/open.js";
import { openPostgres } from "../db/postgres.js";
import { KubernetesRuntime } from "../runtime/kubernetes/runtime.js";
import { clusterSchema, type ClusterSettings } from "../runtime/kubernetes/settings.js";
import type { Runtime } from "../runtime/runtime.js";
import { parseYaml, readText } from "../sources/localai/folder/yaml.js";

export interface ClusterStorage {
  settings: ClusterSettings;
  database: OpenDatabase;
  store: S3Store;
}

export async function openClusterStorage(settingsPath: string, env: NodeJS.ProcessEnv): Promise<ClusterStorage> {
  const given = parseYaml(await readText(settingsPath, settingsPath), settingsPath)[0]?.value;
  const settings = validate(clusterSchema, given, settingsPath);
  if (!env.DATABASE_URL) throw invalid("A cluster keeps its records in PostgreSQL. Set DATABASE_URL.");
  return { settings, store: new S3Store(settings.s3), database: await openPostgres(env.DATABASE_URL) };
}

/** It finds the API server as kubectl does, or from inside a pod. */
export async function openCluster(
  { settings, database, store }: ClusterStorage,
  dataFolder: string,
  local: Runtime,
  config: KubeConfig = defaultConfig(),
): Promise<{ database: OpenDatabase; blobs: BlobFolder; runtime: Runtime }> {
  requireKnownFormat(dataFolder);
  const blobs = await BlobFolder.open(dataFolder, { store, cacheFolder: settings.cache?.folder });
  const runtime = await KubernetesRuntime.open({ config, settings, db: database.db, blobs, local });
  return { database, blobs, runtime };
}

function defaultConfig(): KubeConfig {
  const config = new KubeConfig();
  config.loadFromDefault();
  if (config.getCurrentCluster()?.server.startsWith("https:")) return config;
  throw invalid("No Kubernetes API server is known, over HTTPS. Run paddock in a pod, or set KUBECONFIG.");
}
