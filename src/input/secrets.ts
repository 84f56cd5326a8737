// What a message may show of its input.
import { isRecord } from "./text.js";

const SECRET_KEY = /^hf_|(^|[_-])(auth|authorization|key|secret|password)([_-]|$)|(^|_)token$/i;
/** A password may hold a slash that should have been escaped, but a port is no password. */
const LOGIN = /\/\/(?:[^/:]*:(?!\d+\/)[^@]*@(?:[^/]*@)?|[^/]*@)/;

export const isSecretKey = (key: string): boolean => SECRET_KEY.test(key);

/** Without what may be a password or a signature. */
export const shownUri = (uri: string): string =>
  uri.slice(0, 4000).replace(LOGIN, "//").replace(/\?.*/s, "").slice(0, 300);

/** A copy of the first levels of some data, in which secret keys have no values and URLs no passwords. */
export function withoutSecrets(value: unknown, depth: number): unknown {
  if (typeof value === "string") return value.includes("://") ? shownUri(value) : value;
  if (depth < 0) return value;
  if (Array.isArray(value)) return value.map((item) => withoutSecrets(item, depth - 1));
  if (!isRecord(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key, isSecretKey(key) ? "…" : withoutSecrets(inner, depth - 1)]),
  );
}
