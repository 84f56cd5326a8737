import { isAbsolute } from "node:path";
import { listSome, PaddockError } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import type { Caller } from "../../accounts/caller.js";
import type { Database } from "../../db/schema.js";
import { type AnySettings, isBlend } from "./record.js";

/** Stored in a token's place, it keeps the server's own from being used. */
const NO_HUB_TOKEN = "";

/** Run it in the transaction that makes one more of the caller's submissions pending. */
export async function requireRoom(db: Database, { name, quota }: Caller): Promise<void> {
  const pending = await db.selectFrom("submissions").select("id").where("status", "=", "pending").execute();
  if (pending.length >= LIMITS.pendingSubmissions) {
    throw new PaddockError(
      "overloaded",
      `${LIMITS.pendingSubmissions} submissions are pending. Wait for some to finish.`,
    );
  }
  if (quota === undefined) return;
  const active = await db
    .selectFrom("submissions")
    .select("id")
    .where("developer_uid", "=", name)
    .where("status", "in", ["pending", "deployed"])
    .execute();
  if (active.length < quota) return;
  const which = active.length > 0 ? `: ${listSome(active.map(({ id }) => id))}. Deactivate one, or ask` : ". Ask";
  throw new PaddockError(
    "quota_exceeded",
    `${name} may have ${quota} active submissions, and has ${active.length}${which} an admin for a larger quota.`,
  );
}

/** The server's folders, its network and its hub token are an admin's. Returns the token to store. */
export function requireSourceAccess(caller: Caller, settings: AnySettings, hubToken: string | null): string | null {
  if (caller.role === "admin") return hubToken;
  if ("url" in settings && settings.url) {
    throw new PaddockError(
      "forbidden",
      "Only an admin may submit a model at a URL. Ask one, or submit its repository.",
    );
  }
  if ("parent" in settings && settings.parent) {
    throw new PaddockError("forbidden", "Only an admin may build on another model. Ask one, or submit its repository.");
  }
  const own = isBlend(settings) ? [] : [settings.model_repo, settings.base_repo];
  const folder = [...own, settings.reward_repo, settings.reward_base_repo].find((name) => isAbsolute(name ?? ""));
  if (folder) {
    throw new PaddockError(
      "forbidden",
      `Only an admin may submit a folder such as ${folder}. Upload the model to the hub, and give its owner/name.`,
    );
  }
  return hubToken ?? NO_HUB_TOKEN;
}
