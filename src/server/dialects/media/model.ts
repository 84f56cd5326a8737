import type { Context } from "hono";
import { KIND_NAMES } from "../../../checkpoint/summary.js";
import { invalid, noModel } from "../../../errors/errors.js";
import { askerOf } from "../../accounts/identify.js";
import { isOnGrpc, kindOf, type Member } from "../../models/model.js";
import type { Services } from "../services.js";

const REMEDIES = {
  transcriber: `Add one with "paddock models install openai/whisper-base".`,
  voice: `Add one with "paddock models install en_US-ljspeech-medium".`,
  painter: "Add a config whose backend is stablediffusion-ggml or a gRPC back end.",
};
/** Apps have these built in. Unless a model has that name, they mean whichever there is. */
const OPENAI_MODELS = /^(whisper-1|tts-1(-hd)?|gpt-4o(-mini)?-(tts|transcribe)|dall-e-[23]|gpt-image-1)$/;

/** It also counts the request, which has no tokens. */
export async function mediaModel(
  context: Context,
  services: Services,
  kind: keyof typeof REMEDIES,
  given: string | null | undefined,
): Promise<Member> {
  const isOpen =
    !given || ((OPENAI_MODELS.test(given) || services.defaultModel) && !(await services.folder.find(given)));
  const entries = isOpen ? await services.folder.listed() : undefined;
  const name = entries ? entries.find((entry) => "config" in entry && entry.config.kind === kind)?.name : given;
  if (!name) {
    throw noModel(`This takes ${KIND_NAMES[kind]}, and the server has none. ${REMEDIES[kind]}`);
  }
  const asker = askerOf(context);
  const model = await services.names.model(name, asker);
  if (kindOf(model) !== kind && !isOnGrpc(model.members[0])) {
    throw invalid(
      `${model.name} is ${KIND_NAMES[kindOf(model)]}, and this takes ${KIND_NAMES[kind]}. ${REMEDIES[kind]}`,
    );
  }
  context.get("request").model = model.name;
  asker.meter?.();
  return model.members[0];
}
