import type { StageName } from "../../../db/schema.js";
import type { Stage } from "../stage.js";
import { build } from "./build.js";
import { check } from "./check.js";
import { deploy } from "./deploy.js";
import { inspect } from "./inspect.js";

export const STAGES: Record<StageName, Stage> = { inspect, build, deploy, check };
