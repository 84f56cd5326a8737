// The sums and queries behind verdicts, on PostgreSQL. The files stay in a folder, and the workers run here.
import { startPostgres } from "../../bench/programs.js";
import { openPostgres } from "../../src/server/db/postgres.js";
import { atEnd, scratch } from "../support/fixtures.js";
import { verdictContract } from "../support/verdicts.js";

verdictContract(async () => {
  const postgres = await startPostgres(scratch());
  atEnd(() => postgres.stop());
  return { database: await openPostgres(postgres.createDatabase()) };
});
