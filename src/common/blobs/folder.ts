import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { fileSize } from "../disk.js";

/** Published artifacts, and the scratch folders of builds. They share a disk so that publishing is a rename. */
export class BlobFolder {
  private constructor(readonly root: string) {}

  static async open(root: string): Promise<BlobFolder> {
    await rm(join(root, "uploads"), { recursive: true, force: true });
    for (const name of ["artifacts", "vocabularies", "uploads"]) await mkdir(join(root, name), { recursive: true });
    return new BlobFolder(root);
  }

  path(key: string): string {
    return join(this.root, "artifacts", `${key}.gguf`);
  }

  /** For as long as a request lasts. */
  get uploadsFolder(): string {
    return join(this.root, "uploads");
  }

  scratchFolder(key: string): string {
    return join(this.root, "builds", key);
  }

  /** A reward model that was trained here. */
  rewardFolder(id: string): string {
    return join(this.root, "rewards", id);
  }

  vocabularyPath(key: string): string {
    return join(this.root, "vocabularies", `${key}.gguf`);
  }

  /** They only speed up the next preview of a prompt. */
  async removeVocabularies(madeBefore: number): Promise<void> {
    const folder = join(this.root, "vocabularies");
    for (const name of await readdir(folder)) {
      const made = await stat(join(folder, name)).catch(() => undefined);
      if (made && made.mtimeMs < madeBefore) await rm(join(folder, name), { force: true });
    }
  }

  size(key: string): Promise<number | undefined> {
    return fileSize(this.path(key));
  }

  async publish(key: string, file: string): Promise<void> {
    await rename(file, this.path(key));
  }

  async removeScratch(key: string): Promise<void> {
    await rm(this.scratchFolder(key), { recursive: true, force: true });
  }

  /** Succeeds when there is nothing to remove. */
  async remove(key: string): Promise<void> {
    await rm(this.path(key), { force: true });
    await this.removeScratch(key);
  }
}
