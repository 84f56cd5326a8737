import { z } from "zod";
import { digestOf } from "../../../blobs/digest.js";
import { notFound, PaddockError } from "../../../errors/errors.js";
import { type Caller, hasRole, mayManage, requireOwner } from "../../accounts/caller.js";
import { readStored } from "../../db/json.js";
import type { Database } from "../../db/schema.js";

/** Large collections of cards reach a few hundred. */
const MAX_FOR_EACH_OWNER = 1000;

export const uploadSchema = z.object({ id: z.string(), owner: z.string().nullable(), shared: z.boolean() });
type Listed<Summary> = Summary & z.infer<typeof uploadSchema>;

/** Files that accounts bring. A developer's or an admin's are shared with every voter; a user's are their own. */
export abstract class Uploads<Summary extends { name: string }> {
  constructor(
    private readonly db: Database,
    private readonly table: "characters" | "chats",
    private readonly summarySchema: z.ZodType<Summary>,
  ) {}

  /** The same content from the same owner is stored once. */
  protected async store(summary: Summary, content: string, caller: Caller): Promise<Listed<Summary>> {
    const { db, table } = this;
    const words = summary.name.toLowerCase().match(/[a-z0-9]+/g) ?? [];
    const slug = words.join("-").slice(0, 40);
    const id = [slug, digestOf([caller.name, content]).slice(0, 10)].filter(Boolean).join("-");
    const own = db.selectFrom(table).select("id").where("owner", "=", caller.name);
    const others = await own.where("id", "!=", id).execute();
    if (others.length >= MAX_FOR_EACH_OWNER) {
      throw new PaddockError(
        "quota_exceeded",
        `${caller.name} has ${MAX_FOR_EACH_OWNER} ${table}, which is the limit. Remove some.`,
      );
    }
    const shared = hasRole(caller, "developer");
    const row = { id, owner: caller.name, summary: JSON.stringify(summary), content };
    await db
      .insertInto(table)
      .values({ ...row, shared: shared ? 1 : 0, created_at: Date.now() })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
    return { id, ...summary, owner: caller.name, shared };
  }

  async list(caller: Caller): Promise<Listed<Summary>[]> {
    const all = this.db.selectFrom(this.table).select(["id", "owner", "summary", "shared"]);
    return (await all.orderBy("created_at").execute())
      .filter(({ owner, shared }) => shared || mayManage(caller, owner))
      .map(({ id, owner, summary, shared }) => ({
        id,
        ...readStored(this.summarySchema, `${this.table}.summary`, id, summary),
        owner,
        shared: shared === 1,
      }));
  }

  async find(id: string, caller: Caller): Promise<{ owner: string; content: string } | undefined> {
    const all = this.db.selectFrom(this.table).select(["owner", "content", "shared"]);
    const row = await all.where("id", "=", id).executeTakeFirst();
    return row && (row.shared || mayManage(caller, row.owner)) ? row : undefined;
  }

  async require(id: string, caller: Caller): Promise<{ owner: string; content: string }> {
    const found = await this.find(id, caller);
    if (found) return found;
    throw notFound(
      `None of the ${this.table} has the id ${JSON.stringify(id.slice(0, 100))}. "paddock ${this.table} list" shows the ids.`,
    );
  }

  async remove(id: string, caller: Caller): Promise<void> {
    requireOwner(caller, (await this.require(id, caller)).owner, id);
    await this.db.deleteFrom(this.table).where("id", "=", id).execute();
  }
}
