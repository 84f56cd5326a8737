import { type Context, Hono } from "hono";
import { LRUCache } from "lru-cache";
import { PaddockError, toFailure } from "../../../../errors/errors.js";
import { LIMITS } from "../../../../input/limits.js";
import { HOUR_MS } from "../../../../input/time.js";
import { validate } from "../../../../input/validation.js";
import type { Reply } from "../../../chat/reply.js";
import { openExchange } from "../../exchange.js";
import { allow, callerOf } from "../../../accounts/identify.js";
import { jsonBody } from "../../../http/requests.js";
import type { Services } from "../../services.js";
import { streamed } from "../../../http/streams.js";
import { Run } from "./events.js";
import { askOf, type Item, responseSchema } from "./request.js";

/** They are kept in memory, since paddock puts no conversation on disk unless an endpoint is set to. */
const KEPT = { ttl: HOUR_MS, ttlAutopurge: true, max: 5000, maxSize: 32e6 };

interface Stored {
  account: string;
  run: Run;
  items: Item[];
  close: () => void;
}

export function responseRoutes(services: Services): Hono {
  const store = new LRUCache<string, Stored>(KEPT);

  function stored(context: Context, id: string): Stored {
    const found = store.get(id);
    if (found?.account === callerOf(context).name) return found;
    throw new PaddockError(
      "not_found",
      `There is no response ${id.slice(0, 80)}. One is kept for up to an hour, and not across a restart; send the whole input instead.`,
    );
  }

  async function create(context: Context): Promise<Response> {
    const body = validate(responseSchema, await jsonBody(context), "response request");
    const previous = body.previous_response_id ? stored(context, body.previous_response_id) : undefined;
    const items = [...(previous?.items ?? []), ...(previous?.run.items() ?? []), ...body.input].slice(-LIMITS.messages);
    const isDetached = Boolean(body.background && !body.stream);
    const { id, model, replies, close } = await openExchange(context, services, {
      name: body.model,
      asks: [askOf(body, items)],
      body,
      idPrefix: "resp",
      parts: {},
      isDetached,
    });
    const run = new Run(id, model, { ...body, input: [] });
    if (body.store !== false || body.background) {
      store.set(
        id,
        { account: callerOf(context).name, run, items, close },
        { size: JSON.stringify([items, body]).length },
      );
    }
    const events = run.events(replies[0] as Reply);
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
    return context.json(run.snapshot());
  }

  return new Hono()
    .post("/responses", allow("user"), create)
    .get("/responses/:id", allow("user"), (context) =>
      context.json(stored(context, context.req.param("id")).run.snapshot()),
    )
    .post("/responses/:id/cancel", allow("user"), (context) => {
      const { run, close } = stored(context, context.req.param("id"));
      run.fail({ code: "cancelled", message: "" });
      close();
      return context.json(run.snapshot());
    })
    .delete("/responses/:id", allow("user"), (context) => {
      const { run, close } = stored(context, context.req.param("id"));
      close();
      store.delete(run.id);
      return context.json({ id: run.id, object: "response", deleted: true });
    });
}
