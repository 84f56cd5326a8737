import type { Database } from "../../db/schema.js";
import { addModel } from "../../models/models.js";
import { newBlendId } from "./blend-settings.js";
import { type AnySettings, changeStatus, findSubmission, isBlend, type Submission } from "./record.js";
import { slugOf, type SubmissionSettings } from "./settings.js";

async function nextId(db: Database, settings: AnySettings): Promise<{ id: string; slug: string; version: number }> {
  if (isBlend(settings)) {
    const id = newBlendId(new Date());
    return (await findSubmission(db, id)) ? nextId(db, settings) : { id, slug: id, version: 1 };
  }
  const slug = slugOf(settings.model_repo);
  const last = await db
    .selectFrom("submissions")
    .select("version")
    .where("slug", "=", slug)
    .orderBy("version", "desc")
    .executeTakeFirst();
  const version = (last?.version ?? 0) + 1;
  return { id: `${slug}_v${version}`, slug, version };
}

/** Run it in a transaction. Returns the new submission's id. */
export async function insertSubmission(
  db: Database,
  {
    settings,
    hubToken,
    urlKey,
    developer,
  }: Pick<Submission, "settings" | "urlKey" | "developer"> & { hubToken: string | null },
): Promise<string> {
  const name = await nextId(db, settings);
  const created_at = Date.now();
  const { model_repo, parent, for_comparison } = settings as Partial<SubmissionSettings>;
  await addModel(db, {
    id: name.id,
    source: "submission",
    // What is made from a model of the folder leaves that model its name.
    name: model_repo === undefined || parent?.includes("@") ? name.id : model_repo,
    owner: developer,
    claim: for_comparison ? "none" : "submitted",
    in_arena: 1,
    created_at,
  });
  await db
    .insertInto("submissions")
    .values({
      ...name,
      developer_uid: developer,
      url_key: urlKey,
      created_at,
      status: "pending",
      stage: "inspect",
      settings: JSON.stringify(settings),
      findings: "{}",
    })
    .execute();
  await changeStatus(db, name.id, "pending", "its submission", hubToken);
  return name.id;
}
