import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Copied, Installation } from "../../server/backup/backup.js";
import { clusterOption, command, dataOption } from "../options.js";

interface Place {
  data: string;
  cluster?: string;
}

// Imported late, so that the other commands start without them.
const copying = (): Promise<typeof import("../../server/backup/backup.js")> => import("../../server/backup/backup.js");

async function withCluster(settingsPath: string, use: (cluster: Installation) => Promise<Copied>): Promise<Copied> {
  const { database, store } = await (
    await import("../../server/profiles/cluster.js")
  ).openClusterStorage(settingsPath, process.env);
  return use({ db: database.db, store }).finally(() => database.close());
}

const counted = ({ rows, artifacts }: Copied): string => `${rows} records and ${artifacts} artifacts`;

async function backup(folder: string, { data, cluster }: Place): Promise<void> {
  const { copyToFolder, withDataFolder } = await copying();
  const save = (from: Installation): Promise<Copied> => copyToFolder(from, resolve(folder));
  const copied = await (cluster ? withCluster(cluster, save) : withDataFolder(resolve(data), save));
  console.log(`Saved ${counted(copied)} in ${resolve(folder)}. It holds chats and keys, so keep it private.`);
}

async function restore(folder: string, { data, cluster }: Place): Promise<void> {
  const { copyToCluster, copyToFolder, withDataFolder } = await copying();
  const copied = await withDataFolder(resolve(folder), (from) =>
    cluster ? withCluster(cluster, (to) => copyToCluster(from, to)) : copyToFolder(from, resolve(data)),
  );
  console.log(`Restored ${counted(copied)} to ${cluster ? "the cluster" : resolve(data)}`);
  if (cluster && existsSync(join(folder, "models"))) {
    console.error(`${join(folder, "models")} was not copied. Put it on a volume that every server mounts.`);
  }
}

export const backupCommand = command(
  "backup",
  "copy all records and artifacts into a new folder, even while servers run",
  "paddock backup ./saved",
)
  .argument("<folder>")
  .addOption(dataOption())
  .addOption(clusterOption())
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
  .action(restore);
