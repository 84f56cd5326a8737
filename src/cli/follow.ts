import { setTimeout as delay } from "node:timers/promises";
import { PaddockError } from "../common/errors.js";
import type { ModelInfo } from "../control/http/chaiverse/model-info.js";
import type { Client } from "./client.js";
import { printable, ProgressLine } from "./terminal.js";

const POLL_MS = 150;

export type LogEntry = ModelInfo["logs"][number];

export function formatEntry({ timestamp, level, entry }: LogEntry): string {
  const time = new Date(timestamp).toTimeString().slice(0, 8);
  return printable(`${time} ${level === "INFO" ? "" : `${level} `}${entry}`);
}

/** Shows a submission's log and progress until it is no longer pending. */
export async function follow(
  client: Client,
  name: string,
  {
    print = (entry) => console.error(formatEntry(entry)),
    skip = 0,
  }: { print?: (entry: LogEntry) => void; skip?: number } = {},
): Promise<ModelInfo> {
  const line = new ProgressLine();
  try {
    for (let info = await client.info(name), seen = skip; ; info = await client.info(info.submission_id)) {
      const { logs, progress, status } = info;
      if (logs.length > seen || !progress) line.clear();
      for (const entry of logs.slice(seen)) print(entry);
      seen = logs.length;
      if (status !== "pending") return info;
      if (progress) {
        const { step, done_bytes: doneBytes, total_bytes: totalBytes, bytes_per_second: bytesPerSecond } = progress;
        line.show({ step, doneBytes, totalBytes, bytesPerSecond });
      }
      await delay(POLL_MS);
    }
  } finally {
    line.clear();
  }
}

export function requireDeployed({ submission_id: id, status, error }: ModelInfo): void {
  if (status === "deployed") return;
  throw new PaddockError(error?.code ?? "conflict", error ? `${id} failed. ${error.message}` : `${id} is ${status}.`);
}

/** For OpenAI's routes. A model that is prompted without its own chat template does not know where its turn ends. */
export function turnLimits({ formatter, generation_params: params }: ModelInfo): object {
  return formatter === "auto" ? {} : { stop: params.stopping_words, max_tokens: params.max_output_tokens };
}

/** A first request for a deployed model, ready to paste into a shell. */
export function sampleRequest(url: string, info: ModelInfo): string {
  const model = info.submission_id;
  const body = JSON.stringify({
    model,
    messages: [{ role: "user", content: "Hello! Who are you?" }],
    ...turnLimits(info),
  });
  return [
    `${model} is deployed. Try it:\n`,
    `  curl ${url}/v1/chat/completions \\`,
    `    -H 'Content-Type: application/json' \\`,
    `    -d '${body.replaceAll("'", String.raw`'\''`)}'\n`,
  ].join("\n");
}
