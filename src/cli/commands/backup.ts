import { resolve } from "node:path";
import { hasVisibleFiles } from "../../host/disk.js";
import type { ClusterData, Copied } from "../../server/backup/backup.js";
import { modelsPathOf } from "../localai/options.js";
import { clusterOption, command, dataOption } from "../options.js";
import { printable } from "../terminal.js";

/** The copy was made, and lacks something. A failure is 1. */
const INCOMPLETE = 2;

interface Place {
  data: string;
  cluster?: string;
  modelsPath?: string;
}

// Imported late, so that the other commands start without them.
const copying = (): Promise<typeof import("../../server/backup/backup.js")> => import("../../server/backup/backup.js");

async function withCluster(
  settingsPath: string,
  purpose: "backup" | "restore",
  use: (cluster: ClusterData) => Promise<Copied>,
): Promise<Copied> {
  const { openClusterStorage } = await import("../../server/profiles/cluster.js");
  const { database, store } = await openClusterStorage(settingsPath, process.env, purpose);
  return use({ db: database.db, store }).finally(() => database.close());
}

const counted = ({ rows, artifacts }: Copied): string => `${rows} records and ${artifacts} artifacts`;

function printOmissions({ gaps, notes }: Copied, verb: string): void {
  for (const note of notes) console.error(printable(note));
  if (gaps.length === 0) return;
  for (const gap of gaps) console.error(`Not ${verb}: ${printable(gap)}`);
  console.error(
    `paddock: The records are whole, but not every file was ${verb}. Put those back, or submit their models again.`,
  );
  process.exitCode = INCOMPLETE;
}

async function backup(folder: string, { data, cluster, modelsPath }: Place): Promise<void> {
  const { copyToFolder } = await copying();
  const from = {
    dataFolder: resolve(data),
    modelsPath: modelsPath && resolve(modelsPath),
    likelyModelsPath: modelsPathOf({ modelsPath: process.env.LOCALAI_MODELS_PATH ?? process.env.MODELS_PATH }),
  };
  const save = (cluster?: ClusterData): Promise<Copied> => copyToFolder({ ...from, cluster }, resolve(folder));
  const copied = await (cluster ? withCluster(cluster, "backup", save) : save());
  console.log(`Saved ${counted(copied)} in ${resolve(folder)}. It holds chats and keys, so keep it private.`);
  printOmissions(copied, "saved");
}

async function restore(folder: string, { data, cluster, modelsPath }: Place): Promise<void> {
  const { copyToCluster, copyToFolder } = await copying();
  const [from, models] = [{ dataFolder: resolve(folder) }, modelsPath && resolve(modelsPath)];
  const copied = await (cluster
    ? withCluster(cluster, "restore", (to) => copyToCluster(from, to, models))
    : copyToFolder(from, resolve(data), models));
  console.log(`Restored ${counted(copied)} to ${cluster ? "the cluster" : resolve(data)}`);
  const place = models || (!cluster && resolve(data, "models"));
  if (place && hasVisibleFiles(place)) {
    console.log(`The models folder is ${place}${models ? ". Give the server the same --models-path." : ""}`);
  }
  printOmissions(copied, "restored");
}

export const backupCommand = command(
  "backup",
  "copy all records, artifacts and the models folder into a new folder, even while servers run",
  "paddock backup ./saved",
)
  .argument("<folder>")
  .addOption(dataOption())
  .addOption(clusterOption())
  .option("--models-path <folder>", "where the models folder is (default: where the server last had it)")
  .action(backup);

export const restoreCommand = command(
  "restore",
  "fill a new data folder or cluster from a backup, or from a data folder",
  "paddock restore ./saved --data ./new",
  "paddock restore ~/.paddock --cluster cluster.yaml",
)
  .argument("<folder>")
  .addOption(dataOption())
  .addOption(clusterOption())
  .option("--models-path <folder>", "a new folder for the models folder (default: one in the data folder)")
  .action(restore);
