import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** Where the checked-in data folders say that they were made. */
export const FORMER_PLACE = "/srv/paddock";

/** The digest of every file below a folder, and null for each folder. */
export function contentsOf(folder) {
  const digestOf = (path) =>
    statSync(path).isFile() ? createHash("sha256").update(readFileSync(path)).digest("hex") : null;
  return Object.fromEntries(
    readdirSync(folder, { recursive: true }).map((name) => [name, digestOf(join(folder, name))]),
  );
}

/** What a route tells of stored data: without what is built in, the wording of verdicts and refusals, or a fit's last digits. */
export async function answerOf(server, { path, key }) {
  const response = await fetch(server.url + path, { headers: { authorization: `Bearer ${key}` } });
  const text = (await response.text()).replaceAll(server.data, FORMER_PLACE);
  const stored = (name, value) => {
    if (name === "verdict") return undefined;
    if (Array.isArray(value)) return value.filter((item) => !item?.built_in && item?.owner !== null);
    return typeof value === "number" && !Number.isInteger(value) ? Number(value.toFixed(4)) + 0 : value;
  };
  if (!response.ok) return { status: response.status };
  const isJson = /^application\/json($|;)/.test(response.headers.get("content-type"));
  return { status: response.status, body: isJson ? JSON.parse(text, stored) : text };
}
