import { randomBytes } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileSize, freeBytes } from "../common/disk.js";
import { toFailure } from "../common/errors.js";

/** A start or a teardown writes a few dozen pages. */
const RESERVE_BYTES = 1 << 20;

/** Room that is held back in the data folder, since on a full disk even a teardown must first be recorded. */
export class Reserve {
  private readonly path: string;

  constructor(private readonly folder: string) {
    this.path = join(folder, "reserve");
  }

  /** Takes the room, if there is plenty. Its bytes are random, so that no file system compresses them. */
  async keep(): Promise<void> {
    if ((await fileSize(this.path)) === RESERVE_BYTES || (await freeBytes(this.folder)) < 4 * RESERVE_BYTES) return;
    await writeFile(this.path, randomBytes(RESERVE_BYTES));
  }

  /** If `work` fails for a full disk, gives up the room and runs it again. */
  async spendOn<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      if (toFailure(error).code !== "disk_full") throw error;
      await rm(this.path, { force: true });
      return work();
    }
  }
}
