import type { Context } from "hono";
import type { TokenizeRequest, TokensEvent } from "../../protocol/worker.js";
import type { Member, Model } from "../models/models.js";
import type { Services } from "./services.js";

/** By the model's first member, which loads it. */
export async function tokenized(
  context: Context,
  { workers }: Services,
  model: Model,
  request: Omit<TokenizeRequest, "priority"> = { input: { kind: "tokens", tokens: [] } },
): Promise<TokensEvent> {
  const { generator } = (model.members[0] as Member).workers;
  let found: TokensEvent | undefined;
  for await (const event of workers.call(
    generator,
    "tokenize",
    { ...request, priority: "request" },
    context.req.raw.signal,
  )) {
    if (event.type === "tokens") found = event;
  }
  return found as TokensEvent;
}
