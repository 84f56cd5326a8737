import { type Context, Hono } from "hono";
import { compress } from "hono/compress";
import prettyBytes from "pretty-bytes";
import { z } from "zod";
import { shownUri } from "../../../input/secrets.js";
import { validate } from "../../../input/validation.js";
import { type Gallery, gallerySchema } from "../../sources/localai/gallery/galleries.js";
import { removalOf } from "../../sources/localai/gallery/install.js";
import type { InstallJob, Order } from "../../sources/localai/gallery/installs.js";
import { applySchema } from "../../sources/localai/gallery/plan.js";
import { allow } from "../../accounts/identify.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

export const importSchema = z.object({
  uri: z.string().trim().min(1).max(2000),
  preferences: z.object({ name: z.string().nullish() }).nullish(),
});
export const galleryNameSchema = gallerySchema.pick({ name: true });

export interface JobInfo {
  processed: boolean;
  message: string;
  error: string | null;
  /** From 0 to 100. */
  progress: number;
  deletion: boolean;
  gallery_element_name: string;
  file_name: string;
  file_size: string;
  downloaded_size: string;
  current_bytes: number;
  total_bytes: number;
}

function jobInfo({ order, state, progress, failure }: InstallJob): JobInfo {
  const { filename = "", doneBytes = 0, totalBytes = 0, share = 0 } = progress ?? {};
  return {
    processed: state !== "queued",
    message: { queued: "processing", done: "completed", failed: `error: ${failure?.message}` }[state],
    error: failure?.message ?? null,
    progress: state === "done" ? 100 : Math.floor(1000 * share) / 10,
    deletion: "remove" in order,
    gallery_element_name:
      "remove" in order
        ? order.remove
        : (progress?.name ?? order.apply.name ?? shownUri(order.apply.id ?? order.apply.url ?? "")),
    file_name: filename,
    file_size: prettyBytes(totalBytes),
    downloaded_size: prettyBytes(doneBytes),
    current_bytes: doneBytes,
    total_bytes: totalBytes,
  };
}

const shown = ({ name, url }: Gallery): Gallery => ({ name, url: shownUri(url) });

export function galleryRoutes(services: Services): Hono {
  const { galleries, installs, folder, log } = services;
  async function started(context: Context, order: Order): Promise<Response> {
    const uuid = await installs.start(order);
    return context.json({ uuid, status: `${new URL(context.req.url).origin}/models/jobs/${uuid}` });
  }
  const listed = async (context: Context): Promise<Response> => context.json((await galleries.list()).map(shown));
  return new Hono()
    .post("/apply", allow("admin"), async (context) =>
      started(context, { apply: validate(applySchema, await jsonBody(context), "request to install") }),
    )
    .post("/import-uri", allow("admin"), async (context) => {
      const { uri, preferences } = validate(importSchema, await jsonBody(context), "request to import");
      return started(context, { apply: { id: uri, name: preferences?.name } });
    })
    .post("/delete/:name{.+}", allow("admin"), async (context) => {
      await removalOf(services, context.req.param("name"));
      return started(context, { remove: context.req.param("name") });
    })
    .get("/jobs", allow("admin"), async (context) =>
      context.json(Object.fromEntries((await installs.list()).map((job) => [job.id, jobInfo(job)]))),
    )
    .get("/jobs/:uuid", allow("admin"), async (context) =>
      context.json(jobInfo(await installs.require(context.req.param("uuid")))),
    )
    .get("/available", allow("admin"), compress(), async (context) => {
      const entries = await galleries.available(context.req.raw.signal, (error) =>
        log.warn({ err: error }, "A gallery cannot be read"),
      );
      const names = new Set((await folder.all(0)).map(({ name }) => name));
      return context.json(
        entries.map((entry) => ({ ...entry, gallery: shown(entry.gallery), installed: names.has(entry.name) })),
      );
    })
    .get("/galleries", allow("admin"), listed)
    .post("/galleries", allow("admin"), async (context) => {
      await galleries.add(validate(gallerySchema, await jsonBody(context), "gallery"));
      return listed(context);
    })
    .delete("/galleries", allow("admin"), async (context) => {
      await galleries.remove(validate(galleryNameSchema, await jsonBody(context), "gallery").name);
      return listed(context);
    });
}
