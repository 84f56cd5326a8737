// How a response ends when the server stops its request.
import { addAbortListener } from "node:events";
import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import { unlessAborted } from "../../input/time.js";

declare module "hono" {
  interface ContextVariableMap {
    /** Aborts with the error that the client is to get. The routes that take no key have none. */
    stopped?: AbortSignal;
    /** The response is a stream that ends itself, with an event for that error. */
    hasErrorEvent?: boolean;
  }
}

/** A client that has not taken its error by then is not reading. */
const UNREAD_ERROR_MS = 2000;

/** Rejects as soon as the request is stopped, whether or not the work heeds its signal. */
export function unlessStopped<T>(context: Context, work: Promise<T>): Promise<T> {
  const stopped = context.get("stopped");
  return stopped ? unlessAborted(work, stopped) : work;
}

/** Calls back once the response is over. After a stop, a body that cannot hold an error has its connection broken. */
export function whenSent(context: Context, callback: () => void): void {
  const { outgoing } = context.env as HttpBindings;
  if (outgoing.destroyed) return callback();
  let timer: NodeJS.Timeout | undefined;
  const listener = addAbortListener(context.get("stopped") as AbortSignal, () => {
    const isRaw = outgoing.headersSent && !outgoing.writableEnded && !context.get("hasErrorEvent");
    timer = setTimeout(() => outgoing.destroy(), isRaw ? 0 : UNREAD_ERROR_MS);
  });
  outgoing.once("close", () => {
    listener[Symbol.dispose]();
    clearTimeout(timer);
    callback();
  });
}
