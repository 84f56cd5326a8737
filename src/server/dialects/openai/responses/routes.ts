import type { Context } from "hono";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { notFound, toFailure } from "../../../../errors/errors.js";
import { LIMITS } from "../../../../input/limits.js";
import { HOUR_MS } from "../../../../input/time.js";
import { callerOf } from "../../../accounts/identify.js";
import { route } from "../../../accounts/route.js";
import { streamed } from "../../../http/streams.js";
import { openExchange, type ReplyServices } from "../../exchange.js";
import { ResponseRun, snapshotSchema } from "./events.js";
import { type ResponseBody, type ResponseItem, responseRequestOf, responseSchema } from "./request.js";

/** They are kept in memory, since paddock puts no conversation on disk unless an endpoint is set to. */
const KEPT = { ttl: HOUR_MS, ttlAutopurge: true, max: 5000, maxSize: 32e6 };

interface Stored {
  account: string;
  run: ResponseRun;
  items: ResponseItem[];
  close: () => void;
}

export function responseRoutes(services: ReplyServices) {
  const store = new LRUCache<string, Stored>(KEPT);

  function stored(context: Context, id: string): Stored {
    const found = store.get(id);
    if (found?.account === callerOf(context).name) return found;
    throw notFound(
      `There is no response ${id.slice(0, 80)}. One is kept for up to an hour, and not across a restart; send the whole input instead.`,
    );
  }

  async function create(context: Context, body: ResponseBody): Promise<Response | z.infer<typeof snapshotSchema>> {
    const previous = body.previous_response_id ? stored(context, body.previous_response_id) : undefined;
    const items = [...(previous?.items ?? []), ...(previous?.run.items() ?? []), ...body.input].slice(-LIMITS.messages);
    const isDetached = Boolean(body.background && !body.stream);
    const request = { requests: [responseRequestOf(body, items)], body, idPrefix: "resp", isDetached };
    const { id, model, reply, close } = await openExchange(context, services, request);
    const run = new ResponseRun(id, model, { ...body, input: [] });
    if (body.store !== false || body.background) {
      const size = JSON.stringify([items, body]).length;
      store.set(id, { account: callerOf(context).name, run, items, close }, { size });
    }
    const events = run.events(reply);
    if (body.stream) {
      return streamed(context, { framing: "named", events, failed: (failure) => run.fail(failure), close });
    }
    async function finish(): Promise<void> {
      try {
        while (!(await events.next()).done);
      } catch (error) {
        run.fail(toFailure(error));
        if (!isDetached) throw error;
      } finally {
        close();
      }
    }
    if (isDetached) void finish();
    else await finish();
    return run.snapshot();
  }

  return [
    route("POST /v1/responses", "user", "Create a response")
      .body(responseSchema, "response request")
      .returns(snapshotSchema)
      .gives("text/event-stream")
      .handle(({ context, body }) => create(context, body)),
    route("GET /v1/responses/:id", "user", "Show a response")
      .returns(snapshotSchema)
      .handle(({ context, path }) => stored(context, path.id).run.snapshot()),
    route("POST /v1/responses/:id/cancel", "user", "Cancel a response")
      .returns(snapshotSchema)
      .handle(({ context, path }) => {
        const { run, close } = stored(context, path.id);
        run.fail({ code: "cancelled", message: "" });
        close();
        return run.snapshot();
      }),
    route("DELETE /v1/responses/:id", "user", "Forget a response")
      .returns(z.object({ id: z.string(), object: z.string(), deleted: z.boolean() }))
      .handle(({ context, path }) => {
        const { run, close } = stored(context, path.id);
        close();
        store.delete(run.id);
        return { id: run.id, object: "response", deleted: true };
      }),
  ];
}
