import { randomBytes } from "node:crypto";
import { truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileSize, freeBytes } from "../../host/disk.js";
import { PRIVATE_FILE } from "../../host/private.js";
import { toFailure } from "../../errors/errors.js";

/** A start, a teardown or a failure writes a few dozen pages. */
const STEP_BYTES = 1 << 19;
const RESERVE_BYTES = 8 * STEP_BYTES;
/** What background work leaves for people. */
const KEPT_FOR_PEOPLE_BYTES = RESERVE_BYTES / 2;

/** Room that is held back in the data folder, since on a full disk even a failure or a teardown must be recorded. */
export class Reserve {
  private readonly path: string;

  constructor(private readonly folder: string) {
    this.path = join(folder, "reserve");
  }

  /** Takes the room, if there is plenty. Its bytes are random, so that no file system compresses them. */
  async keep(): Promise<void> {
    if ((await fileSize(this.path)) === RESERVE_BYTES || (await freeBytes(this.folder)) < 2 * RESERVE_BYTES) return;
    await writeFile(this.path, randomBytes(RESERVE_BYTES), { mode: PRIVATE_FILE });
  }

  /** If `work` fails for a full disk, gives up some room and runs it again. */
  async spendOn<T>(work: () => Promise<T>, keptBytes: number = 0): Promise<T> {
    try {
      return await work();
    } catch (error) {
      const bytes = toFailure(error).code === "disk_full" ? ((await fileSize(this.path)) ?? 0) : 0;
      if (bytes <= keptBytes) throw error;
      await truncate(this.path, Math.max(0, bytes - STEP_BYTES));
      return work();
    }
  }

  spendInBackground<T>(work: () => Promise<T>): Promise<T> {
    return this.spendOn(work, KEPT_FOR_PEOPLE_BYTES);
  }
}
