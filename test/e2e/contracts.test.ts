import { BlobFolder } from "../../src/blobs/folder.js";
import { FolderStore } from "../../src/blobs/store.js";
import { openDatabase } from "../../src/server/db/open.js";
import { LocalRuntime } from "../../src/server/runtime/local/runtime.js";
import { databaseContract, runtimeContract, storeContract } from "../support/contracts.js";
import { atEnd, scratch, THREADS } from "../support/fixtures.js";
import { silentLog } from "../support/server.js";

async function open() {
  const folder = scratch();
  const [database, runtime] = [await openDatabase(folder), new LocalRuntime({ log: silentLog, threads: THREADS })];
  atEnd(() => Promise.all([runtime.close(), database.close()]));
  return { database, runtime, blobs: await BlobFolder.open(folder) };
}

databaseContract(async () => (await open()).database);
storeContract(() => new FolderStore(scratch()));
runtimeContract(open);
