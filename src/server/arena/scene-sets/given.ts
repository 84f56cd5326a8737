import { z } from "zod";
import { LIMITS } from "../../../input/limits.js";
import { boundedArray } from "../../../input/validation.js";

export const charsIn = ({ messages }: { messages: readonly { content: string }[] }): number =>
  messages.reduce((sum, { content }) => sum + content.length, 0);

const messageSchema = z.strictObject({ role: z.enum(["system", "user", "assistant"]), content: z.string() });

/** A scene as someone brings it: a chat with no character, up to the message that the contestants answer. */
export const givenSceneSchema = z
  .strictObject({
    messages: boundedArray(messageSchema, 1, LIMITS.messages),
    tag: z.string().trim().min(1).max(LIMITS.nameChars).optional(),
  })
  .refine(({ messages }) => messages.at(-1)?.role === "user", "must end with a message from the user")
  .refine((scene) => charsIn(scene) <= LIMITS.sceneChars, `must have at most ${LIMITS.sceneChars} characters`);
export type GivenScene = z.infer<typeof givenSceneSchema>;
