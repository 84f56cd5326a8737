import { PaddockError } from "../errors/errors.js";

/** `what` begins the error's sentence. */
export function decodeText(bytes: Uint8Array, what: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new PaddockError("invalid_request", `${what} is not UTF-8 text. Save it again as UTF-8.`);
  }
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
