import type { Selectable } from "kysely";
import type { Database, Tables } from "../db/schema.js";
import type { Arm } from "./arms.js";

/** A stable name that splits its traffic over models. */
export interface Endpoint {
  name: string;
  arms: Arm[];
  /** The arms that rollbacks bring back, the latest first. */
  history: Arm[][];
  /** How long conversations are stored; null when they are not. */
  retentionDays: number | null;
  createdAt: number;
}

function fromRow(row: Selectable<Tables["endpoints"]>): Endpoint {
  return {
    name: row.name,
    arms: JSON.parse(row.arms) as Arm[],
    history: JSON.parse(row.history) as Arm[][],
    retentionDays: row.retention_days,
    createdAt: row.created_at,
  };
}

export async function findEndpoint(db: Database, name: string): Promise<Endpoint | undefined> {
  const row = await db.selectFrom("endpoints").selectAll().where("name", "=", name.toLowerCase()).executeTakeFirst();
  return row && fromRow(row);
}

export async function listEndpoints(db: Database): Promise<Endpoint[]> {
  return (await db.selectFrom("endpoints").selectAll().orderBy("name").execute()).map(fromRow);
}

export async function saveEndpoint(
  db: Database,
  { name, arms, history, retentionDays, createdAt }: Endpoint,
): Promise<void> {
  const columns = { arms: JSON.stringify(arms), history: JSON.stringify(history), retention_days: retentionDays };
  await db
    .insertInto("endpoints")
    .values({ ...columns, name, created_at: createdAt })
    .onConflict((conflict) => conflict.column("name").doUpdateSet(columns))
    .execute();
}

/** For each model, an endpoint that it serves. With `orWouldServe`, a rollback's models count too. */
export async function modelsBehindEndpoints(db: Database, { orWouldServe = false } = {}): Promise<Map<string, string>> {
  return new Map(
    (await listEndpoints(db)).flatMap(({ name, arms, history: [previous = []] }) =>
      [...arms, ...(orWouldServe ? previous : [])].map(({ model }) => [model, name] as const),
    ),
  );
}
