import { createHash, randomBytes } from "node:crypto";

/** A secret is 128 random bits, so a fast hash is as good as a slow one. */
export const hashOf = (secret: string): string => createHash("sha256").update(secret).digest("hex");

export function newSecret(prefix: string): { id: string; secret: string; hash: string } {
  const secret = prefix + randomBytes(16).toString("hex");
  return { id: randomBytes(6).toString("hex"), secret, hash: hashOf(secret) };
}
