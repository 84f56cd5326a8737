import { Hono } from "hono";
import { compress } from "hono/compress";
import { z } from "zod";
import { freeBytes } from "../../../host/disk.js";
import { integerIn, validate } from "../../../input/validation.js";
import { requireOwner } from "../../accounts/caller.js";
import { type ArtifactUse, listArtifacts } from "../../tasks/artifacts.js";
import type { WorkerStatus } from "../../runtime/runtime.js";
import { readLog } from "../../tasks/log.js";
import { logEntries } from "../chaiverse/model-info.js";
import { allow, callerOf } from "../../accounts/identify.js";
import type { Services } from "../services.js";

/** Small enough for a phone to take in without a pause. */
const LINES_IN_PAGE = 2000;

export const logQuerySchema = z.object({ after: z.coerce.number().pipe(integerIn(0, 1e9)).default(0) });

export interface SystemInfo {
  device: string;
  threads: number;
  memory: { reserved_bytes: number; capacity_bytes: number };
  disk: { used_bytes: number; free_bytes: number };
  workers: (Omit<WorkerStatus, "key" | "memoryBytes"> & { memory_bytes: number })[];
  queues: { requests: number; submissions: number; builds: number; battles: number };
  ready_battles: number;
  artifacts: ArtifactUse[];
}

const total = <T>(items: readonly T[], count: (item: T) => number): number =>
  items.reduce((sum, item) => sum + count(item), 0);

async function systemInfo({ db, arena, blobs, runtime }: Services): Promise<SystemInfo> {
  const [workers, artifacts, battles] = [runtime.loaded(), await listArtifacts(db), await arena.preparation.status()];
  return {
    device: runtime.device,
    threads: runtime.threads,
    memory: { reserved_bytes: total(workers, (worker) => worker.memoryBytes), capacity_bytes: runtime.capacityBytes },
    disk: { used_bytes: total(artifacts, (artifact) => artifact.bytes ?? 0), free_bytes: await freeBytes(blobs.root) },
    workers: workers.map(({ label, state, requests, memoryBytes }) => ({
      label,
      state,
      requests,
      memory_bytes: memoryBytes,
    })),
    queues: {
      requests: total(workers, (worker) => worker.requests),
      submissions: (await arena.pool({ statuses: ["pending"] })).length,
      builds: artifacts.filter(({ state }) => state === "building").length,
      battles: battles.queued,
    },
    ready_battles: battles.ready,
    artifacts,
  };
}

export function monitorRoutes(services: Services): Hono {
  return new Hono()
    .get("/system", allow("admin"), async (context) => context.json(await systemInfo(services)))
    .get("/submissions/:id/log", allow("developer"), compress(), async (context) => {
      const { after } = validate(logQuerySchema, context.req.query(), "query");
      const { id, developer } = await services.submissions.require(context.req.param("id"));
      requireOwner(callerOf(context), developer, id);
      const lines = await readLog(services.db, "submission", [id], { after, limit: LINES_IN_PAGE });
      return context.json({ data: logEntries(lines, after), has_more: lines.length === LINES_IN_PAGE });
    });
}
