import type { Context } from "hono";
import type { TokenizeRequest, TokensEvent } from "../../protocol/worker.js";
import type { Model } from "../models/model.js";
import type { WorkerClient } from "../runtime/client.js";

/** By the model's first member, which loads it. */
export async function tokenized(
  context: Context,
  { workers }: { workers: WorkerClient },
  model: Model,
  request: Omit<TokenizeRequest, "priority"> = { input: { kind: "tokens", tokens: [] } },
): Promise<TokensEvent> {
  const { generator } = model.members[0].workers;
  return (await workers.ask(generator, "tokenize", { ...request, priority: "request" }, context.req.raw.signal)).tokens;
}
