import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { integerIn } from "../../../input/validation.js";
import { PRESETS, templatesSchema } from "../../../prompt/formatter.js";
import {
  ADVANCED_SAMPLERS,
  CHAIVERSE_LIMITS,
  DEFAULT_PARAMS,
  givenParamsSchema,
  PARAMETER_ROWS,
  paramsSchema,
} from "../../../protocol/parameters.js";
import { requireOwner } from "../../accounts/caller.js";
import { listOf, parsedLater, route } from "../../accounts/route.js";
import type { Database } from "../../db/schema.js";
import { failureSchema } from "../../http/errors.js";
import type { Runtime } from "../../runtime/runtime.js";
import type { WantedArtifact } from "../../tasks/artifacts.js";
import { readLog } from "../../tasks/log.js";
import type { Drafts } from "./drafts.js";
import { logEntries, logEntrySchema } from "./record.js";
import { submissionSchema } from "./settings.js";
import type { Submissions } from "./submissions.js";

/** Small enough for a phone to take in without a pause. */
const LINES_IN_PAGE = 2000;

const logQuerySchema = z.object({ after: z.coerce.number<number>().pipe(integerIn(0, 1e9)).default(0) });

const defaultsSchema = z.object({
  generation_params: paramsSchema,
  parameters: z.record(z.string(), z.object({ help: z.string(), is_advanced: z.boolean() })),
  chaiverse_limits: givenParamsSchema,
  formatters: z.record(z.string(), templatesSchema),
});
export type Defaults = z.infer<typeof defaultsSchema>;

const DEFAULTS: Defaults = {
  generation_params: DEFAULT_PARAMS,
  parameters: Object.fromEntries(
    PARAMETER_ROWS.map(([name, { help }]) => [name, { help, is_advanced: name in ADVANCED_SAMPLERS }]),
  ),
  chaiverse_limits: CHAIVERSE_LIMITS,
  formatters: PRESETS,
};

const sourceInfoSchema = z.object({
  architecture: z.string(),
  parameters: z.number(),
  context_tokens: z.number(),
  has_chat_template: z.boolean(),
  quantization: z.string(),
  bytes: z.record(z.string(), z.number()),
  notes: z.array(z.string()),
});
type SourceInfo = z.infer<typeof sourceInfoSchema>;

const inspectionSchema = z.object({
  model: sourceInfoSchema,
  reward: sourceInfoSchema.nullable(),
  /** As they would apply. */
  generation_params: paramsSchema.nullable(),
  memory_bytes: z.number().nullable(),
  capacity_bytes: z.number(),
  /** Why it would fail, though its files can be read. */
  problem: failureSchema.nullable(),
});
export type InspectionInfo = z.infer<typeof inspectionSchema>;

function sourceInfo({ summary, quantization }: WantedArtifact): SourceInfo {
  const { architecture, parameters, contextTokens, hasChatTemplate, weightBytes, notes } = summary;
  return {
    architecture,
    parameters,
    context_tokens: contextTokens,
    has_chat_template: hasChatTemplate,
    quantization,
    bytes: weightBytes,
    notes,
  };
}

interface RouteServices {
  db: Database;
  drafts: Drafts;
  submissions: Submissions;
  runtime: Runtime;
}

export const draftRoutes = (services: RouteServices) => [
  route("GET /v1/defaults", "developer", "The default settings, formatters and quantizations")
    .returns(defaultsSchema)
    .handle(() => DEFAULTS),
  route("POST /v1/inspect", "developer", "Say whether a submission would work")
    .body(parsedLater(submissionSchema))
    .with({ maxBytes: LIMITS.settingsBytes })
    .returns(inspectionSchema)
    .handle(async ({ body, caller, signal }) => {
      const { generator, reward, params, memoryBytes, problem } = await services.drafts.inspect(body, caller, signal);
      return {
        model: sourceInfo(generator),
        reward: reward ? sourceInfo(reward) : null,
        generation_params: params ?? null,
        memory_bytes: memoryBytes ?? null,
        capacity_bytes: services.runtime.capacityBytes,
        problem: problem ?? null,
      };
    }),
  route("GET /v1/submissions/:id/log", "developer", "Read a submission's log")
    .query(logQuerySchema)
    .with({ compresses: true })
    .returns(listOf(logEntrySchema).extend({ has_more: z.boolean() }))
    .handle(async ({ path, query: { after }, caller }) => {
      const { id, developer } = await services.submissions.require(path.id, caller);
      requireOwner(caller, developer, id);
      const lines = await readLog(services.db, "submission", [id], { after, limit: LINES_IN_PAGE });
      return { data: logEntries(lines, after), has_more: lines.length === LINES_IN_PAGE };
    }),
];
