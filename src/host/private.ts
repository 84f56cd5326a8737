import { chmod, stat } from "node:fs/promises";
import { systemCode } from "../errors/errors.js";

/** The modes of what holds users' text or secrets. A umask can only take from them. */
export const [PRIVATE_FILE, PRIVATE_FOLDER] = [0o600, 0o700];

/** It is not there, it is another user's, as on a Kubernetes volume, or its file system has no modes. */
const LEFT_AS_IT_IS = ["ENOENT", "ENOTDIR", "EPERM", "EACCES", "EROFS", "ENOTSUP", "ENOSYS", "EINVAL"];

/** Takes from a file or a folder what its group and others may do, where that is allowed. */
export async function makePrivate(path: string): Promise<void> {
  try {
    const { mode } = await stat(path);
    if (mode & 0o077) await chmod(path, mode & 0o7700);
  } catch (error) {
    if (!LEFT_AS_IT_IS.includes(systemCode(error) ?? "")) throw error;
  }
}
