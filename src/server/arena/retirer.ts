import pLimit from "p-limit";
import { HOUR_MS, timestamp } from "../../input/time.js";
import type { Arena } from "./arena.js";
import type { Retirement } from "./pool.js";
import type { Ruling } from "./retirement.js";
import { readSettings } from "./settings.js";
import { batched } from "../db/batches.js";
import type { Database } from "../db/schema.js";
import { modelsBehindEndpoints } from "../models/endpoints.js";
import { changeStatus, findSubmission, fromRow, updateSubmission } from "../sources/submissions/record.js";
import { appendLog } from "../tasks/log.js";

/** Applies the arena's rulings. It only changes rows; the collector stops the workers and deletes the files. */
export class Retirer {
  /** Two at once could each leave the other's model to keep the pool at its minimum. */
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly db: Database,
    private readonly arena: Pick<Arena, "rulings">,
  ) {}

  retire(): Promise<Ruling[]> {
    return this.oneAtATime(async () => {
      const rulings = await this.arena.rulings();
      for (const { model, rule, reason } of rulings) if (rule) await this.apply(model, rule, reason);
      return rulings;
    });
  }

  /** Returns whether any model was retired. Votes that come together share one look. */
  readonly retireIfAutomatic: () => Promise<boolean> = batched<void, boolean>(Infinity, async (calls) => {
    const retired = (await readSettings(this.db)).auto_retire && (await this.retire()).some(({ rule }) => rule);
    return calls.map(() => retired);
  });

  tearDownDue(): Promise<void> {
    return this.db.transaction().execute(async (db) => {
      const rows = await db
        .selectFrom("submissions")
        .selectAll()
        .where("status", "=", "inactive")
        .where("retirement", "is not", null)
        .execute();
      for (const { id, retirement } of rows.map(fromRow)) {
        if (retirement && retirement.teardownAt <= Date.now()) {
          await changeStatus(db, id, "torndown", "the end of its grace period");
        }
      }
    });
  }

  private apply(id: string, rule: Retirement["rule"], reason: string): Promise<void> {
    return this.db.transaction().execute(async (db) => {
      const isNeeded = (await modelsBehindEndpoints(db, { orWouldServe: true })).has(id);
      if (isNeeded || (await findSubmission(db, id))?.status !== "deployed") return;
      const { grace_hours, min_pool } = await readSettings(db);
      // Another server may have retired one since the ruling.
      const deployed = await db.selectFrom("submissions").select("id").where("status", "=", "deployed").execute();
      if (deployed.length <= min_pool) return;
      const at = Date.now();
      const teardownAt = Math.round(at + grace_hours * HOUR_MS);
      await updateSubmission(db, id, {
        retirement: JSON.stringify({ rule, reason, at, teardownAt } satisfies Retirement),
      });
      await changeStatus(db, id, "inactive", reason);
      const entry = `It will be torn down at ${timestamp(teardownAt)}. Until then, "paddock redeploy ${id}" gives it a new trial`;
      await appendLog(db, "submission", id, { level: "INFO", entry });
    });
  }
}
