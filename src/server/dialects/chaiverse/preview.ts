import { z } from "zod";
import { truncationInfo, truncationInfoSchema } from "../../../prompt/truncation.js";
import { route } from "../../accounts/route.js";
import type { Services } from "../services.js";
import { chaiverseRequestOf, chatSchema } from "./chat.js";

const previewSchema = z.object({
  prompt: z.string(),
  prompt_tokens: z.number(),
  max_input_tokens: z.number(),
  truncation: truncationInfoSchema.optional(),
});
export type PreviewInfo = z.infer<typeof previewSchema>;

/** It is among Chaiverse's routes because it takes their chat request. */
export const previewRoute = ({ drafts }: Services) =>
  route("POST /v1/preview", "developer", "Show the prompt that a submission would get")
    .body(z.strictObject({ submission: z.record(z.string(), z.unknown()), chat: chatSchema }), "preview request")
    .returns(previewSchema)
    .handle(async ({ body: { submission, chat }, caller, signal }) => {
      const shown = await drafts.preview(submission, chaiverseRequestOf(chat), caller, signal);
      return {
        prompt: shown.prompt,
        prompt_tokens: shown.promptTokens,
        max_input_tokens: shown.inputTokens ?? shown.promptTokens,
        truncation: truncationInfo(shown.truncation),
      };
    });
