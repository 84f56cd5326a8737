import { z } from "zod";
import { truncationInfo, truncationInfoSchema } from "../../../prompt/truncation.js";
import { callerOf } from "../../accounts/identify.js";
import { routesTagged } from "../../accounts/route.js";
import type { Services } from "../services.js";
import { chaiverseRequestOf, chatSchema } from "./chat.js";

const route = routesTagged("Submissions");

const previewSchema = z.object({
  prompt: z.string(),
  prompt_tokens: z.number(),
  max_input_tokens: z.number(),
  truncation: truncationInfoSchema.optional(),
});
export type PreviewInfo = z.infer<typeof previewSchema>;

/** It is among Chaiverse's routes because it takes their chat request. */
export const previewRoute = ({ drafts }: Services) =>
  route("POST /v1/preview", {
    summary: "Show the prompt that a submission would get",
    role: "developer",
    body: z.strictObject({ submission: z.record(z.string(), z.unknown()), chat: chatSchema }),
    what: "preview request",
    response: previewSchema,
  }).handle(async (context) => {
    const [{ submission, chat }, { signal }] = [context.req.valid("json"), context.req.raw];
    const {
      prompt,
      promptTokens,
      inputTokens = promptTokens,
      truncation,
    } = await drafts.preview(submission, chaiverseRequestOf(chat), callerOf(context), signal);
    return {
      prompt,
      prompt_tokens: promptTokens,
      max_input_tokens: inputTokens,
      truncation: truncationInfo(truncation),
    };
  });
