import { createInterface } from "node:readline";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { type Failure, PaddockError } from "../../common/errors.js";
import type { Message } from "../../common/prompt/conversation.js";
import { Client } from "../client.js";
import { turnLimits } from "../follow.js";
import { clientCommand, type ClientOptions, parseCount } from "../options.js";
import { printable } from "../terminal.js";

const ROUTE = "/v1/chat/completions";

interface ChatOptions extends ClientOptions {
  system?: string;
  maxTokens?: number;
}

async function streamReply(client: Client, body: object): Promise<string> {
  const response = await client.request(ROUTE, { ...body, stream: true });
  let reply = "";
  for await (const { data } of response.body
    ?.pipeThrough(new TextDecoderStream())
    .pipeThrough(new EventSourceParserStream()) ?? []) {
    if (data === "[DONE]") break;
    const chunk = JSON.parse(data) as { error?: Failure; choices?: { delta: { content?: string } }[] };
    if (chunk.error) throw PaddockError.from(chunk.error);
    const text = chunk.choices?.[0]?.delta.content ?? "";
    process.stdout.write(printable(text));
    reply += text;
  }
  process.stdout.write("\n");
  return reply;
}

async function printWholeReply(client: Client, body: object): Promise<string> {
  const completion = await client.json<{ choices: { message: Message }[] }>(ROUTE, {
    ...body,
    return_candidates: true,
  });
  console.log(JSON.stringify(completion));
  return completion.choices[0]?.message.content ?? "";
}

async function* typedLines(): AsyncGenerator<string> {
  const terminal = process.stdin.isTTY;
  const lines = createInterface({ input: process.stdin, output: terminal ? process.stderr : undefined });
  lines.on("SIGINT", () => process.exit(130));
  try {
    lines.prompt();
    for await (const line of lines) {
      if (line.trim() !== "") yield line;
      if (terminal) lines.prompt();
    }
  } finally {
    lines.close();
  }
}

async function chat(name: string, words: string[], options: ChatOptions): Promise<void> {
  const client = new Client(options.url);
  const info = await client.info(name);
  const messages: Message[] = options.system ? [{ role: "system", content: options.system }] : [];
  const body = {
    model: info.submission_id,
    messages,
    ...turnLimits(info),
    ...(options.maxTokens && { max_tokens: options.maxTokens }),
  };
  for await (const content of words.length > 0 ? [words.join(" ")] : typedLines()) {
    messages.push({ role: "user", content });
    messages.push({ role: "assistant", content: await (options.json ? printWholeReply : streamReply)(client, body) });
  }
}

export const chatCommand = clientCommand(
  "chat",
  "send one message, or chat line by line until Ctrl-D",
  `paddock chat HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sea salty?"`,
)
  .argument("<model>", "a submission's id, or its repository's name")
  .argument("[message...]")
  .option("--system <text>", "a system message, or persona")
  .option("--max-tokens <count>", "end each reply at this length", parseCount)
  .action(chat);
