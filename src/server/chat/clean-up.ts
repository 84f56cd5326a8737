import type { Accepted, Done, GenerationEvent } from "../../protocol/worker.js";
import { CleanedStream, type CleanUp } from "../../reply/clean-up.js";
import type { ReplyPlan } from "./plan.js";

type Events = AsyncIterable<GenerationEvent | Done>;

async function* edited(events: Events, cleanUp: CleanUp): Events {
  const streams: CleanedStream[] = [];
  for await (const event of events) {
    if (event.type === "text" || event.type === "finished") {
      const { candidate } = event;
      const stream = (streams[candidate] ??= new CleanedStream(cleanUp));
      const [text, tokens] = event.type === "text" ? [stream.push(event.text), event.tokens] : [stream.end(), []];
      if (text !== "" || tokens.length > 0) yield { type: "text", candidate, text, tokens };
    }
    if (event.type !== "text") yield event;
  }
}

/** Applies a config's edits, but not to a reply whose shape a client relies on. */
export function cleanedUp(events: Events, { member, ask }: ReplyPlan, { prompt }: Accepted): Events {
  const { cleanUp, echoes } = member.recipe.local ?? {};
  if (!cleanUp || ask.shape) return events;
  return edited(events, echoes ? { ...cleanUp, prefix: prompt + cleanUp.prefix } : cleanUp);
}
