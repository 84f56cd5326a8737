import { ReadableStream as NodeStream } from "node:stream/web";
import type { Context } from "hono";
import { stream } from "hono/streaming";
import type { Failure } from "../../errors/errors.js";
import { jsonLine } from "../../protocol/ndjson.js";
import { reported } from "./errors.js";
import { unlessStopped } from "./stopping.js";

export const FRAMINGS = {
  /** Server-sent events. */
  data: {
    contentType: "text/event-stream",
    frame: (event: object | string) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`,
  },
  /** The same, each named after its `type`. */
  named: {
    contentType: "text/event-stream",
    frame: (event: object | string) => `event: ${(event as { type: string }).type}\ndata: ${JSON.stringify(event)}\n\n`,
  },
  lines: { contentType: "application/x-ndjson", frame: (event: object | string) => jsonLine(event) },
};

export interface EventStream {
  framing: keyof typeof FRAMINGS;
  events: AsyncIterable<object | string>;
  /** The last event or events of a stream that fails after it has begun. */
  failed: (failure: Failure) => object | object[];
  /** Called when the stream ends, however it ends. */
  close: () => void;
}

export function streamed(context: Context, { framing, events, failed, close }: EventStream): Response {
  const { contentType, frame } = FRAMINGS[framing];
  const stopped = context.get("stopped");
  if (stopped?.aborted) {
    // Its error has gone out already, as a whole response. What the stream would have ended must still end.
    failed(reported(context, stopped.reason));
    close();
    throw stopped.reason;
  }
  context.header("content-type", contentType);
  context.header("cache-control", "no-cache");
  context.header("transfer-encoding", "chunked");
  context.header("x-accel-buffering", "no");
  context.set("hasErrorEvent", true);
  return stream(context, async (body) => {
    async function send(): Promise<void> {
      for await (const event of events) {
        stopped?.throwIfAborted();
        await body.write(frame(event));
      }
    }
    let last: object[] = [];
    try {
      await unlessStopped(context, send());
    } catch (error) {
      last = [failed(reported(context, error))].flat();
    } finally {
      close();
    }
    for (const event of last) await body.write(frame(event));
  });
}

/** The same events, once the first has come, so that an early failure still gets its HTTP status. */
export async function begun<Event>(events: AsyncGenerator<Event>): Promise<AsyncGenerator<Event>> {
  const first = await events.next();
  return (async function* () {
    try {
      if (!first.done) yield first.value;
      yield* events;
    } finally {
      await events.return(undefined);
    }
  })();
}

/** A response's body. The console's type check reads this file too, and there the global class is the browser's. */
export const streamOf = (pieces: AsyncIterable<Uint8Array>): ReadableStream => NodeStream.from(pieces) as never;
