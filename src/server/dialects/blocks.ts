import type { ToolCall } from "../../prompt/conversation.js";
import type { GenerationEvent } from "../../protocol/worker.js";
import type { Reply, ReplySummary } from "../chat/reply.js";

/** `text` grows until the block is closed. For a call it is the arguments. */
export type Block = { index: number; text: string } & (
  { kind: "text" | "reasoning" } | ({ kind: "call" } & Omit<ToolCall, "arguments">)
);

export interface Ending {
  type: "end";
  blocks: Block[];
  finished: Extract<GenerationEvent, { type: "finished" }>;
  summary: ReplySummary;
}

export type BlockEvent =
  { type: "open" | "close"; block: Block } | { type: "more"; block: Block; text: string } | Ending;

/** One choice as a row of blocks, of which one is open at a time. Anthropic's, Ollama's and the Responses API's replies are such. */
export async function* blocksOf({ events }: Reply): AsyncGenerator<BlockEvent, void> {
  const blocks: Block[] = [];
  let finished: Ending["finished"] | undefined;
  const closed = (): BlockEvent[] => blocks.slice(-1).map((block) => ({ type: "close", block }));
  for await (const event of events) {
    if (event.type === "finished") finished = event;
    if (event.type === "summary") {
      yield* [...closed(), { type: "end" as const, blocks, finished: finished as Ending["finished"], summary: event }];
    }
    if (event.type === "finished" || event.type === "summary" || event.type === "prompt_logprobs") continue;
    if (
      event.type === "call" ||
      (event.type !== "arguments" && event.text !== "" && blocks.at(-1)?.kind !== event.type)
    ) {
      yield* closed();
      const start = { index: blocks.length, text: "" };
      const block: Block =
        event.type === "call"
          ? { ...start, kind: "call", id: event.id, name: event.name }
          : { ...start, kind: event.type };
      blocks.push(block);
      yield { type: "open", block };
    }
    if (event.type === "call" || event.text === "") continue;
    const block = blocks.at(-1) as Block;
    block.text += event.text;
    yield { type: "more", block, text: event.text };
  }
}

export async function endingOf(reply: Reply): Promise<Ending> {
  for await (const event of blocksOf(reply)) if (event.type === "end") return event;
  throw new Error("A reply ended without its summary");
}

/** Undefined for a call that was cut off. */
export function parsedArguments({ text }: Block): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
