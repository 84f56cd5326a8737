import { json } from "node:stream/consumers";
import { serveOnLoopback } from "./hub.js";

/**
 * A stand-in for an OpenAI-compatible server that repeats the last message, after a number that differs each time.
 * A request for which `holds` is true waits in `held`, until its `release` is called or its client leaves.
 * It is sent a first piece meanwhile, unless the stand-in `isSilent`.
 */
export async function startEcho() {
  const echo = { requests: [], held: [], holds: () => false, isSilent: false };
  echo.url = await serveOnLoopback(async (request, response) => {
    if (request.method === "GET") return response.end('{"data":[]}');
    const body = await json(request);
    const content = `${echo.requests.push(body)} ${body.messages.at(-1).content}`;
    const send = (choice) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
    const logprobs = body.logprobs && { content: [{ token: content, logprob: -1 }] };
    const release = () => (send({ delta: { content }, logprobs, finish_reason: "stop" }), response.end());
    if (!echo.holds(body)) return release();
    const waiting = { body, release, isClosed: false };
    response.on("close", () => (waiting.isClosed = true));
    echo.held.push(waiting);
    if (!echo.isSilent) send({ delta: { content: "…" } });
  });
  /** What to submit. */
  echo.model = (name) => ({ model_repo: `owner/${name}`, url: echo.url });
  return echo;
}
