import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { unescape } from "node:querystring";
import { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { PaddockError, rootCause } from "../../../../errors/errors.js";
import type { HubAccess } from "../../../../hub/repository.js";
import { withRetries } from "../../../../hub/retries.js";
import { LIMITS } from "../../../../input/limits.js";
import { shownUri } from "../../../../input/secrets.js";
import { decodeText } from "../../../../input/text.js";
import { urlOf } from "./uri.js";

export interface Reach {
  hub: HubAccess;
  signal: AbortSignal;
}

export interface Opened {
  /** Where `chunks` begin: the offset that was asked for, or 0. */
  start: number;
  totalBytes?: number;
  /** Changes when the file does. */
  validator?: string;
  chunks: AsyncIterable<Uint8Array>;
}

async function openFile(url: URL, start: number): Promise<Opened> {
  try {
    const path = fileURLToPath(url);
    const found = await stat(path);
    if (!found.isFile()) throw new Error("it is no file");
    return { start, totalBytes: found.size, chunks: createReadStream(path, { start }) };
  } catch (error) {
    throw new PaddockError(
      "source_not_found",
      `Cannot read ${url.href} (${rootCause(error)}). Give an absolute path, as file:///folder/name.`,
    );
  }
}

function refusalOf(uri: string, status: number): Error {
  if (status >= 500 || status === 408 || status === 429) return new Error(`HTTP ${status}`);
  const isDenied = status === 401 || status === 403;
  const remedy = isDenied ? "Check the address, and for a gated model set HF_TOKEN" : "Check the address";
  return new PaddockError(
    isDenied ? "source_access_denied" : "source_not_found",
    `${shownUri(uri)} answered HTTP ${status}. ${remedy}.`,
  );
}

/** Reads from `offset` on if the file is still the one that `validator` names, and the server will. */
export async function openUri(uri: string, { hub, signal }: Reach, offset = 0, validator?: string): Promise<Opened> {
  const url = urlOf(uri, hub);
  if (url.protocol === "file:") return openFile(url, offset);
  const silence = new AbortController();
  const timer = setTimeout(
    () => silence.abort(new Error(`no data for ${hub.timeoutMs / 1000} s`)),
    hub.timeoutMs,
  ).unref();
  const explained = (error: unknown): unknown =>
    error instanceof PaddockError || signal.aborted
      ? error
      : new PaddockError(
          "hub_unavailable",
          `Could not fetch ${shownUri(uri)}: ${rootCause(error)}. Check the network, then try again.`,
        );
  const headers = new Headers({ "accept-encoding": "identity" });
  if (offset > 0) headers.set("range", `bytes=${offset}-`);
  if (offset > 0 && validator) headers.set("if-range", validator);
  if (hub.token && url.href.startsWith(`${hub.endpoint}/`)) headers.set("authorization", `Bearer ${hub.token}`);
  if (url.username) headers.set("authorization", `Basic ${btoa(unescape(`${url.username}:${url.password}`))}`);
  try {
    const response = await fetch(Object.assign(url, { username: "", password: "" }), {
      headers,
      signal: AbortSignal.any([signal, silence.signal]),
    });
    // What is here is as long as the file, or longer.
    if (response.status === 416 && offset > 0) {
      const isWhole = response.headers.get("content-range") === `bytes */${offset}`;
      return isWhole
        ? { start: offset, totalBytes: offset, validator, chunks: Readable.from([]) }
        : await openUri(uri, { hub, signal });
    }
    if (!response.ok) throw refusalOf(uri, response.status);
    const [start, length] = [response.status === 206 ? offset : 0, response.headers.get("content-length")];
    async function* chunks(): AsyncGenerator<Uint8Array> {
      try {
        for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
          yield chunk;
          timer.refresh();
        }
      } catch (error) {
        throw explained(error);
      } finally {
        clearTimeout(timer);
      }
    }
    const etag = response.headers.get("etag");
    return {
      start,
      totalBytes: length ? start + Number(length) : undefined,
      validator: (etag?.startsWith('"') ? etag : response.headers.get("last-modified")) ?? undefined,
      chunks: chunks(),
    };
  } catch (error) {
    throw explained(error);
  }
}

export function readUri(uri: string, reach: Reach): Promise<string> {
  async function read(): Promise<string> {
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    const opened = await openUri(uri, reach);
    for await (const chunk of opened.chunks) {
      if (Math.max((bytes += chunk.length), opened.totalBytes ?? 0) > LIMITS.galleryBytes) {
        throw new PaddockError(
          "invalid_request",
          `${shownUri(uri)} is larger than ${LIMITS.galleryBytes} bytes. Give a gallery's YAML file.`,
        );
      }
      chunks.push(chunk);
    }
    return decodeText(Buffer.concat(chunks), shownUri(uri));
  }
  return withRetries(read, { maxFruitlessTries: 3 });
}
