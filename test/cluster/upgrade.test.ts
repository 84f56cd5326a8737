// A format 7 database, as paddock 0.1.0 wrote it to PostgreSQL. Its files stay in a folder, and its workers run here.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { condaPrograms, startPostgres } from "../../bench/programs.js";
import { openPostgres } from "../../src/server/db/postgres.js";
import { atEnd, scratch } from "../support/fixtures.js";
import { format7Contract } from "../support/format-7.js";

format7Contract(async ({ data, dump }) => {
  const postgres = await startPostgres(scratch());
  atEnd(() => postgres.stop());
  const url = postgres.createDatabase();
  const psql = condaPrograms("postgres", ["postgresql=18"])("psql");
  execFileSync(psql, ["--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", url], { input: dump });
  rmSync(join(data, "paddock.db"));
  return async () => ({ database: await openPostgres(url) });
});
