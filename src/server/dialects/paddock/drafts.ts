import { Hono } from "hono";
import { z } from "zod";

import type { Failure } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { PRESETS, type Templates } from "../../../prompt/formatter.js";
import { validate } from "../../../input/validation.js";
import type { WantedArtifact } from "../../tasks/artifacts.js";
import { defaultParams, type RecipeParams } from "../../models/default-params.js";
import { chatSchema, toAsk } from "../chaiverse/chat.js";
import { allow, callerOf } from "../../accounts/identify.js";
import { truncationOf, type TruncationInfo } from "../reply-details.js";
import { jsonBody } from "../../http/requests.js";
import type { Services } from "../services.js";

export const previewSchema = z.strictObject({ submission: z.record(z.string(), z.unknown()), chat: chatSchema });

export interface Defaults {
  generation_params: RecipeParams;
  formatters: Record<string, Templates>;
}

export interface SourceInfo {
  architecture: string;
  parameters: number;
  context_tokens: number;
  has_chat_template: boolean;
  quantization: string;
  bytes: Record<string, number>;
  notes: string[];
}

export interface InspectionInfo {
  model: SourceInfo;
  reward: SourceInfo | null;
  memory_bytes: number | null;
  capacity_bytes: number;
  /** Why it would fail, though its files can be read. */
  problem: Failure | null;
}

export interface PreviewInfo {
  prompt: string;
  prompt_tokens: number;
  max_input_tokens: number;
  truncation?: TruncationInfo;
}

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

export function draftRoutes(services: Services): Hono {
  return new Hono()
    .get("/defaults", allow("developer"), (context) =>
      context.json({ generation_params: defaultParams(false), formatters: PRESETS } satisfies Defaults),
    )
    .post("/inspect", allow("developer"), async (context) => {
      const body = await jsonBody(context, LIMITS.settingsBytes);
      const { generator, reward, memoryBytes, problem } = await services.drafts.inspect(
        body,
        callerOf(context),
        context.req.raw.signal,
      );
      return context.json({
        model: sourceInfo(generator),
        reward: reward ? sourceInfo(reward) : null,
        memory_bytes: memoryBytes ?? null,
        capacity_bytes: services.runtime.capacityBytes,
        problem: problem ?? null,
      } satisfies InspectionInfo);
    })
    .post("/preview", allow("developer"), async (context) => {
      const { submission, chat } = validate(previewSchema, await jsonBody(context), "preview request");
      const { prompt, promptTokens, maxTokens, truncation } = await services.drafts.preview(
        submission,
        toAsk(chat),
        callerOf(context),
        context.req.raw.signal,
      );
      return context.json({
        prompt,
        prompt_tokens: promptTokens,
        max_input_tokens: maxTokens,
        truncation: truncationOf(truncation),
      } satisfies PreviewInfo);
    });
}
