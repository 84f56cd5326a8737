import { Hono } from "hono";
import { z } from "zod";
import { PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { timestamp } from "../../../input/time.js";
import { numberIn, validate } from "../../../input/validation.js";
import { type Engagement, NO_ENGAGEMENT } from "../../arena/feedback/engagement.js";
import { applyRetention } from "../../arena/retention.js";
import { MAX_RETENTION_DAYS } from "../../arena/settings.js";
import { type Arm, toArms } from "../../models/arms.js";
import type { Endpoint } from "../../models/endpoints.js";
import type { Switched } from "../../chat/endpoints.js";
import { allow } from "../../accounts/identify.js";
import { modelNameSchema, servingSubmission } from "../names.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

export const changeSchema = z.strictObject({
  weights: z
    .record(modelNameSchema, numberIn(0, 1e9))
    .refine(
      (weights) => Object.keys(weights).length <= LIMITS.endpointArms,
      `must name at most ${LIMITS.endpointArms} models`,
    )
    .refine((weights) => Object.values(weights).some(Boolean), "must give some model a weight above 0")
    .optional(),
  retention_days: numberIn(0.001, MAX_RETENTION_DAYS).nullish(),
});
export const promotionSchema = z.strictObject({ model: modelNameSchema, share: numberIn(0.001, 100).nullish() });

export interface EndpointInfo {
  name: string;
  /** Models that have served it and no longer do have a weight of 0. */
  arms: (Arm & Engagement)[];
  /** What a rollback would bring back. */
  previous: Arm[] | null;
  retention_days: number | null;
  created_at: string;
  /** After a change: requests from before it that outlasted the drain. */
  in_flight?: number;
}

export function endpointRoutes(services: Services): Hono {
  const { db, endpoints } = services;
  async function infoOf({ name, arms, history, retentionDays, createdAt }: Endpoint): Promise<EndpointInfo> {
    const results = await services.arena.engagement.byModel(name);
    const former = [...results.keys()].filter((model) => !arms.some((arm) => arm.model === model));
    return {
      name,
      arms: [...arms, ...former.map((model) => ({ model, weight: 0 }))].map((arm) => ({
        ...arm,
        ...(results.get(arm.model) ?? NO_ENGAGEMENT),
      })),
      previous: history[0] ?? null,
      retention_days: retentionDays,
      created_at: timestamp(createdAt),
    };
  }
  const report = async ({ endpoint, inFlight }: Switched): Promise<EndpointInfo> => ({
    ...(await infoOf(endpoint)),
    in_flight: inFlight,
  });

  async function armsFrom(weights: Record<string, number>): Promise<Arm[]> {
    const byId = new Map<string, number>();
    for (const [name, weight] of Object.entries(weights).filter(([, weight]) => weight > 0)) {
      const id = (await servingSubmission(services, name)).name;
      if (byId.has(id)) {
        throw new PaddockError("invalid_request", `weights names ${id} twice. Give each submission's id once.`);
      }
      byId.set(id, weight);
    }
    return toArms(byId);
  }

  return new Hono()
    .get("/", allow("developer"), async (context) =>
      context.json({ data: await Promise.all((await endpoints.list()).map(infoOf)) }),
    )
    .get("/:name", allow("developer"), async (context) =>
      context.json(await infoOf(await endpoints.require(context.req.param("name")))),
    )
    .patch("/:name", allow("admin"), async (context) => {
      const { weights, retention_days: retentionDays } = validate(changeSchema, await jsonBody(context), "endpoint");
      const changes = {
        arms: weights && (await armsFrom(weights)),
        ...(retentionDays !== undefined && { retentionDays }),
      };
      const switched = await endpoints.update(context.req.param("name"), changes, context.req.raw.signal);
      if (retentionDays !== undefined) {
        await applyRetention(db, switched.endpoint.name, retentionDays).then(services.scrub);
      }
      return context.json(await report(switched));
    })
    .delete("/:name", allow("admin"), async (context) => {
      const { name } = await endpoints.remove(context.req.param("name"));
      return context.json({ name, deleted: true });
    })
    .post("/:name/promote", allow("admin"), async (context) => {
      const { model, share } = validate(promotionSchema, await jsonBody(context), "promotion");
      const id = (await servingSubmission(services, model)).name;
      return context.json(
        await report(await endpoints.promote(context.req.param("name"), id, share ?? 100, context.req.raw.signal)),
      );
    })
    .post("/:name/rollback", allow("admin"), async (context) =>
      context.json(await report(await endpoints.rollback(context.req.param("name"), context.req.raw.signal))),
    );
}
