import type { ToolCall } from "../../prompt/conversation.js";
import type { Choice } from "../chat/choice.js";
import type { Completion, Reply } from "../chat/reply.js";

/** `text` grows until the block is closed. For a call it is the arguments. */
export type ReplyBlock = { index: number; text: string } & (
  { kind: "text" | "reasoning" } | ({ kind: "call" } & Omit<ToolCall, "arguments">)
);

export interface Ending {
  type: "end";
  blocks: ReplyBlock[];
  choice: Choice;
  completion: Completion;
}

export type BlockEvent =
  { type: "open" | "close"; block: ReplyBlock } | { type: "more"; block: ReplyBlock; text: string } | Ending;

/** One choice as a row of blocks, of which one is open at a time. Anthropic's, Ollama's and the Responses API's replies are such. */
export async function* blocksOf(reply: Reply): AsyncGenerator<BlockEvent, void> {
  const blocks: ReplyBlock[] = [];
  const closed = (): BlockEvent[] => blocks.slice(-1).map((block) => ({ type: "close", block }));
  for await (const { reasoning = "", text = "", calls = [] } of reply.deltas) {
    const pieces = [
      { kind: "reasoning" as const, text: reasoning },
      { kind: "text" as const, text },
      ...calls.map(({ id = "", name = "", arguments: text }) => ({ kind: "call" as const, id, name, text })),
    ];
    for (const piece of pieces) {
      if (piece.kind === "call" ? piece.id : piece.text !== "" && blocks.at(-1)?.kind !== piece.kind) {
        yield* closed();
        const block = { ...piece, index: blocks.length, text: "" };
        blocks.push(block);
        yield { type: "open", block };
      }
      if (piece.text === "") continue;
      const block = blocks.at(-1) as ReplyBlock;
      block.text += piece.text;
      yield { type: "more", block, text: piece.text };
    }
  }
  const completion = await reply.whole();
  yield* closed();
  yield { type: "end", blocks, choice: completion.choices[0] as Choice, completion };
}

export async function endingOf(reply: Reply): Promise<Ending> {
  for await (const event of blocksOf(reply)) if (event.type === "end") return event;
  throw new Error("A reply had no end");
}
