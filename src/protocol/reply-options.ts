import type { ReplySyntax } from "../prompt/grammar/shape.js";
import type { ReplyOptions } from "../reply/reply-stream.js";
import type { GenerateRequest } from "./worker.js";

/** How the reply to a request is read, by the engine and by a bridge alike. */
export function replyOptionsOf(
  { input, shape, stop }: Pick<GenerateRequest, "input" | "shape" | "stop">,
  syntax?: ReplySyntax,
): ReplyOptions {
  const startsFreely = input.kind === "chat" && !input.conversation.opening && !shape?.content;
  // Models think under templates that say nothing of it.
  const reasoning = syntax?.reasoning ?? (startsFreely ? "possible" : undefined);
  return { stop, dropLeadingSpaces: startsFreely, reasoning };
}
