import { createHash } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { atEnd } from "./fixtures.js";

const COMMIT = "c0ffee".padEnd(40, "0");

export async function serveOnLoopback(handler) {
  const server = createServer(handler);
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

function listing(path, { content, size }) {
  const oid = createHash("sha1").update(`blob ${content.length}\0`).update(content).digest("hex");
  const lfs = path.endsWith(".safetensors")
    ? { oid: createHash("sha256").update(content).digest("hex"), size }
    : undefined;
  return { type: "file", path, size, oid, lfs };
}

/**
 * A stand-in for the Hugging Face hub, on loopback, with its routes, checksums and error codes.
 * `intercept({ file, start, bytes, response })` may take over a download by returning true.
 */
export async function startHub() {
  const repositories = new Map();
  const hub = {
    requests: [],
    intercept: undefined,
    /** With `gatedBy`, only that token may read files. A file's `size` may be raised, to list more than is served. */
    add(name, folder, gatedBy) {
      const read = (file) => readFileSync(join(folder, file));
      const files = new Map(
        readdirSync(folder).map((file) => [file, { content: read(file), size: read(file).length }]),
      );
      repositories.set(name, { files, gatedBy });
      return files;
    },
    /** The offsets at which the rest of a file was asked for. */
    downloadsOf: (file) =>
      hub.requests.filter((request) => request.file === file && request.toEnd).map(({ start }) => start),
  };
  hub.url = await serveOnLoopback((request, response) => {
    const { pathname } = new URL(request.url, "http://hub");
    const [, name, action, file] = /^(?:\/api\/models)?\/([^/]+\/[^/]+)\/(revision|tree|resolve)\/[^/]+\/?(.*)$/.exec(
      pathname,
    );
    const repository = repositories.get(name);
    const entry = repository?.files.get(file);
    const [start, last] = request.headers.range?.slice(6).split("-").map(Number) ?? [];
    hub.requests.push({
      name,
      file,
      start,
      toEnd: entry && last === entry.size - 1,
      authorization: request.headers.authorization,
    });
    const refuse = (status, code, message) =>
      response.writeHead(status, { "x-error-code": code, "x-error-message": message }).end();

    if (!repository) return refuse(401, "RepoNotFound", "Invalid username or password.");
    if (action === "revision") return response.end(JSON.stringify({ sha: COMMIT }));
    if (action === "tree") {
      return response.end(JSON.stringify([...repository.files].map(([path, each]) => listing(path, each))));
    }
    if (repository.gatedBy && request.headers.authorization !== `Bearer ${repository.gatedBy}`) {
      return refuse(401, "GatedRepo", "Restricted.");
    }
    if (!entry) return refuse(404, "EntryNotFound", "Entry not found");
    const bytes = entry.content.subarray(start, last + 1);
    response.statusCode = 206;
    if (!hub.intercept?.({ file, start, bytes, response, toEnd: last === entry.size - 1 })) response.end(bytes);
  });
  hub.access = { endpoint: hub.url, timeoutMs: 10_000 };
  return hub;
}
