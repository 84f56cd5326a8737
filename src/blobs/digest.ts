import { createHash, type Hash } from "node:crypto";
import { createReadStream } from "node:fs";

/** A stable key for a JSON value. 128 bits keep paths and Kubernetes names short. */
export function digestOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 32);
}

export async function feedHash(hash: Hash, path: string): Promise<Hash> {
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hash.update(chunk as Buffer);
  return hash;
}

export async function hashFile(path: string, hash: Hash = createHash("sha256")): Promise<string> {
  return (await feedHash(hash, path)).digest("hex");
}
