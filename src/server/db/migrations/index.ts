import type { Migration } from "kysely";
import * as submissions from "./001-submissions.js";
import * as arena from "./002-arena.js";
import * as measuredQuantization from "./003-measured-quantization.js";
import * as evaluations from "./004-evaluations.js";
import * as installs from "./005-installs.js";
import * as outside from "./006-outside.js";
import * as cluster from "./007-cluster.js";

/**
 * Applied in the order of their names. A released migration never changes; add another. The last one's number is the
 * data format, so a change to the folder's files that older releases would misread takes one too, even if it is empty.
 */
export const MIGRATIONS: Record<string, Migration> = {
  "001-submissions": submissions,
  "002-arena": arena,
  "003-measured-quantization": measuredQuantization,
  "004-evaluations": evaluations,
  "005-installs": installs,
  "006-outside": outside,
  "007-cluster": cluster,
};
