// Which submission a repository's name means, and which answers a request that names no model.
import { isAbsolute } from "node:path";
import type { Selectable } from "kysely";
import type { Database, Tables } from "../db/schema.js";
import { updateModel } from "./models.js";
import { shortName } from "./source-name.js";

export type ModelRow = Selectable<Tables["models"]>;

/** Who answers ahead of the models folder, and who answers after it. */
export function rankClaimants(
  rows: readonly ModelRow[],
  caller: string,
  admins: ReadonlySet<string>,
): [ahead: ModelRow | undefined, after: ModelRow | undefined] {
  const serving = rows.filter(({ state }) => state === "serving");
  const newest = serving.filter(({ claim }) => claim === "submitted").sort((a, b) => b.created_at - a.created_at);
  const oldest = serving.toSorted((a, b) => a.claimed_at - b.claimed_at);
  const first = oldest.find(({ claim }) => claim !== "none") ?? oldest[0];
  return [
    newest.find(({ owner }) => owner === caller) ?? newest.find(({ owner }) => admins.has(owner)),
    newest.find(({ owner }) => owner === first?.owner) ?? first,
  ];
}

/** The model with this id, and the submissions of a repository or folder of this name, in any state. */
export async function claimantsOf(db: Database, name: string): Promise<ModelRow[]> {
  const rows = await db
    .selectFrom("models")
    .selectAll()
    .where((eb) => eb.or([eb("id", "=", name), eb("alias", "=", shortName(name).toLowerCase())]))
    .execute();
  return rows.filter(
    (row) => row.id === name || (row.source === "submission" && (!isAbsolute(name) || row.name === name)),
  );
}

/**
 * Run it in the transaction that deploys a submission. One that is for a comparison takes only a name that nothing has.
 * An account keeps its place for as long as one of its submissions serves, so replacing a model never gives its name away.
 */
export async function markDeployed(db: Database, id: string): Promise<void> {
  const row = await db.selectFrom("models").selectAll().where("id", "=", id).executeTakeFirstOrThrow();
  const rivals = (await claimantsOf(db, row.alias)).filter(({ state }) => state === "serving");
  const claim = row.claim === "submitted" ? row.claim : rivals.length === 0 ? "vacant" : "none";
  const own = rivals.filter((rival) => claim === "submitted" && rival.owner === row.owner && rival.claim !== "none");
  // It comes after its rivals even if the clock has been set back.
  const last = Math.max(Date.now(), ...rivals.map((rival) => rival.claimed_at + 1));
  const claimed_at = Math.min(last, ...own.map((rival) => rival.claimed_at));
  await updateModel(db, id, { state: "serving", claim, claimed_at });
}
