import type { Logger } from "pino";
import type { Endpoints } from "../chat/endpoints.js";
import type { Database } from "../db/schema.js";
import type { Names } from "../models/names.js";
import type { WorkerClient } from "../runtime/client.js";
import type { Arena } from "./arena.js";
import type { Retirer } from "./retirer.js";

/** What the arena's routes work with. */
export interface ArenaServices {
  db: Database;
  log: Logger;
  arena: Arena;
  retirer: Retirer;
  names: Names;
  endpoints: Endpoints;
  workers: WorkerClient;
  /** Does now what the periodic clean-up would. It never rejects. */
  sweep: () => Promise<void>;
  /** Leaves no copy on disk of what has been deleted. */
  scrub: () => Promise<void>;
}
