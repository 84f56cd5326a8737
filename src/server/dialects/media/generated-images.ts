import { randomBytes } from "node:crypto";
import { HOUR_MS } from "../../../input/time.js";
import type { Database } from "../../db/schema.js";

/** A few gigabytes at most. Past it, the oldest go before their hour is over. */
const MAX_KEPT = 1000;

/** In the database, so that any server can hand it out. Its name is all that guards it. */
export async function keepImage(db: Database, base64: string, extension: string): Promise<string> {
  const name = `${randomBytes(16).toString("hex")}.${extension}`;
  await db
    .insertInto("generated_images")
    .values({ name, base64, expires_at: Date.now() + HOUR_MS })
    .execute();
  return name;
}

export async function keptImage(db: Database, name: string): Promise<string | undefined> {
  const images = db.selectFrom("generated_images").select("base64").where("expires_at", ">", Date.now());
  return (await images.where("name", "=", name).executeTakeFirst())?.base64;
}

export async function eraseOldImages(db: Database): Promise<void> {
  const current = db.selectFrom("generated_images").select("name").where("expires_at", ">", Date.now());
  await db
    .deleteFrom("generated_images")
    .where("name", "not in", current.orderBy("expires_at", "desc").limit(MAX_KEPT))
    .execute();
}
