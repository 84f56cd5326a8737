import type { Selectable, SelectQueryBuilder } from "kysely";
import { z } from "zod";
import { badKey, conflict, invalid, notFound, type PaddockError } from "../../errors/errors.js";
import { timestamp } from "../../input/time.js";
import { integerIn } from "../../input/validation.js";
import type { Database, Tables } from "../db/schema.js";
import { ADMIN, type Caller, GUEST_PREFIX } from "./caller.js";
import { eachRate, type RateLimits, rateLimitsSchema } from "./rates.js";
import { hashOf, newSecret } from "./secrets.js";

/** The form of Chaiverse's keys. */
const KEY_PREFIX = "CR_";
/** Two models with four settings each. */
const DEFAULT_QUOTA = 8;

const keyRole = z.enum(["admin", "developer", "user"]);
const NAME_RULE = "must be 1 to 64 letters, digits or . _ @ -, and begin with a letter or digit";
export const newKeySchema = z.strictObject({
  name: z
    .string(NAME_RULE)
    .trim()
    .toLowerCase()
    .normalize()
    .regex(/^[\p{L}\p{N}][\p{L}\p{N}._@-]{0,63}$/u, NAME_RULE),
  role: z.string().trim().toLowerCase().pipe(keyRole),
  quota: integerIn(0, 100_000).nullish(),
  ...rateLimitsSchema.shape,
});

export const keyInfoSchema = z.object({
  id: z.string(),
  name: z.string(),
  role: keyRole,
  quota: z.number().nullable(),
  ...eachRate(() => z.number().nullable()),
  created_at: z.string(),
  revoked_at: z.string().nullable(),
});
export type KeyInfo = z.infer<typeof keyInfoSchema>;

const limitsOf = (row: RateLimits): RateLimits => eachRate((name) => row[name]);

function keyInfo({ id, name, role, quota, ...row }: Selectable<Tables["keys"]>): KeyInfo {
  const revoked_at = row.revoked_at === null ? null : timestamp(row.revoked_at);
  return { id, name, role, quota, ...limitsOf(row), created_at: timestamp(row.created_at), revoked_at };
}

const noSuchKey = (): PaddockError => notFound(`No key has that id. "paddock keys list" shows the ids.`);
const revoked = (): PaddockError => badKey("That key has been revoked. Ask an admin for a new one.");

const adminKeys = (db: Database): SelectQueryBuilder<Tables, "keys", { name: string }> =>
  db.selectFrom("keys").select("name").where("role", "=", "admin").where("revoked_at", "is", null);

export class Keys {
  private haveExisted = false;

  constructor(private readonly db: Database) {}

  /** Once true it stays so, since the last admin key cannot be revoked. */
  async exist(): Promise<boolean> {
    this.haveExisted ||= (await this.db.selectFrom("keys").select("id").limit(1).executeTakeFirst()) !== undefined;
    return this.haveExisted;
  }

  /** The only time that the key itself is known. */
  async create({ name, role, quota, ...limits }: z.infer<typeof newKeySchema>): Promise<KeyInfo & { key: string }> {
    if (name.startsWith(GUEST_PREFIX) || (name === ADMIN.name && role !== "admin")) {
      throw invalid(`The name ${name} is kept for ${name === ADMIN.name ? "admins" : "invites"}. Choose another.`);
    }
    if (quota != null && role !== "developer") throw invalid("Only a developer has a quota. Leave it out.");
    if (role !== "admin" && !(await this.exist())) {
      throw invalid(
        `The first key locks the server, so it must be an admin's. Run "paddock keys create NAME --role admin" first.`,
      );
    }
    const { id, secret, hash } = newSecret(KEY_PREFIX);
    if (role === "developer") quota ??= DEFAULT_QUOTA;
    const values = { id, hash, name, role, quota, ...limits, created_at: Date.now() };
    const row = await this.db.insertInto("keys").values(values).returningAll().executeTakeFirstOrThrow();
    return { ...keyInfo(row), key: secret };
  }

  async list(): Promise<KeyInfo[]> {
    return (await this.db.selectFrom("keys").selectAll().orderBy("created_at").execute()).map(keyInfo);
  }

  /** A limit that is left out stays as it is. */
  async setLimits(id: string, limits: z.infer<typeof rateLimitsSchema>): Promise<KeyInfo> {
    const row = await this.db
      .updateTable("keys")
      .set((eb) => eachRate((name) => (limits[name] === undefined ? eb.ref(name) : limits[name])))
      .where("id", "=", id)
      .returningAll()
      .executeTakeFirst();
    if (!row) throw noSuchKey();
    return keyInfo(row);
  }

  revoke(id: string): Promise<KeyInfo> {
    return this.db.transaction().execute(async (db) => {
      const row = await db
        .updateTable("keys")
        .set((eb) => ({ revoked_at: eb.fn.coalesce("revoked_at", eb.val(Date.now())) }))
        .where("id", "=", id)
        .returningAll()
        .executeTakeFirst();
      if (!row) throw noSuchKey();
      if (!(await adminKeys(db).executeTakeFirst())) {
        throw conflict(`${id} is the last admin key. Create another before you revoke it.`);
      }
      return keyInfo(row);
    });
  }

  async callerWith(secret: string): Promise<Caller> {
    const row = await this.db.selectFrom("keys").selectAll().where("hash", "=", hashOf(secret)).executeTakeFirst();
    if (!row) {
      throw badKey("This server does not know that key. Copy it again, or ask an admin for one.");
    }
    if (row.revoked_at !== null) throw revoked();
    return { name: row.name, role: row.role, keyId: row.id, limits: limitsOf(row), quota: row.quota ?? undefined };
  }

  /** Those of `ids` that no longer work, each with its error. */
  async lapsed(ids: readonly string[]): Promise<[id: string, error: PaddockError][]> {
    const keys = this.db.selectFrom("keys").select("id").where("revoked_at", "is not", null);
    return (await keys.where("id", "in", ids).execute()).map(({ id }) => [id, revoked()]);
  }
}

export async function adminNames(db: Database): Promise<Set<string>> {
  const keys = await adminKeys(db).execute();
  return new Set([ADMIN.name, ...keys.map(({ name }) => name)]);
}
