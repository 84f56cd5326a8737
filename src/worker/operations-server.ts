import { createHash, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { invalid, toFailure } from "../errors/errors.js";
import { jsonLine } from "../protocol/ndjson.js";
import { ownScope, type Scope } from "../protocol/scope.js";
import {
  type Done,
  type Failed,
  type Loaded,
  type Operations,
  PROTOCOL_VERSION,
  type WorkerStarted,
} from "../protocol/worker.js";
import { tellParent } from "./parent.js";
import { QueuePlaces } from "../fairness/queue-places.js";

type Answer = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** Each yields its own events. `done` follows if it does not. */
export type Handlers = {
  [Name in keyof Operations]?: (
    request: Operations[Name]["request"],
    signal: AbortSignal,
  ) => AsyncIterable<Operations[Name]["event"]> | Operations[Name]["event"][];
};

export const NO_STATS: Done["stats"] = { cachedTokens: 0, queueMs: 0, prefillMs: 0, decodeMs: 0 };

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

export const hasToken = ({ headers }: IncomingMessage, token: string): boolean =>
  timingSafeEqual(digest(headers.authorization ?? ""), digest(`Bearer ${token}`));

/** Only the holder of the token gets in, and it has validated what it sends. */
export function guardedServer(token: string, answer: Answer): Server {
  // The one client closes idle connections; were both sides to, a request could meet a closing one.
  return createServer({ keepAliveTimeout: 0, noDelay: true }, (request, response) => {
    if (!hasToken(request, token)) {
      response.writeHead(401, { connection: "close" }).end();
      return;
    }
    response.setHeader("content-type", "application/x-ndjson");
    answer(request, response).catch((error) => {
      response.end(jsonLine({ type: "failed", failure: toFailure(error) } satisfies Failed));
    });
  });
}

export async function listenOnLoopback(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** Serves what `load` gives, and tells the parent the port, or else why it could not. */
export async function startWorker(load: () => Promise<{ server: Server; loaded?: Loaded }>): Promise<void> {
  try {
    const { server, loaded } = await load();
    tellParent<WorkerStarted>({ type: "ready", port: await listenOnLoopback(server), loaded });
  } catch (error) {
    tellParent<WorkerStarted>({ type: "failed", failure: toFailure(error) });
  }
}

/** Its accounts share `maxRequests` places. */
export function operationsServer(
  { token, label }: { token: string; label: string },
  handlers: Handlers,
  maxRequests: number,
): Server {
  const places = new QueuePlaces(maxRequests, label);
  return guardedServer(token, async (request, response) => {
    const operation = request.url?.slice(`/${PROTOCOL_VERSION}/`.length) as keyof Operations;
    const [handler, body] = [handlers[operation], await json(request)];
    if (!handler) throw invalid(`${label} cannot ${operation}. Name another model.`);
    // Only `status` has no scope.
    const { scope = ownScope() } = body as { scope?: Scope };
    places.requireRoom(scope);
    const left = new AbortController();
    response.on("close", () => left.abort());
    const giveBack = places.take(scope);
    try {
      for await (const event of handler(body as never, left.signal)) {
        if (event.type === "done") return void response.end(jsonLine(event));
        if (!response.write(jsonLine(event))) await once(response, "drain", { signal: left.signal });
      }
      response.end(jsonLine({ type: "done", stats: NO_STATS } satisfies Done));
    } finally {
      giveBack();
      left.abort();
    }
  });
}
