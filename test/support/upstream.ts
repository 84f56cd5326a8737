import { json } from "node:stream/consumers";
import { serveOnLoopback } from "./hub.js";

export const UPSTREAM_KEY = "sk-of-the-stand-in";

/**
 * A stand-in for an OpenAI-compatible server. Its reply has two lines, and the first names the seed, or else the request.
 * Like many hosted APIs, it gives no log-probabilities for a chat.
 */
export async function startUpstream() {
  const requests = [];
  const url = await serveOnLoopback(async (request, response) => {
    if (request.headers.authorization !== `Bearer ${UPSTREAM_KEY}`) return response.writeHead(401).end("{}");
    if (request.method === "GET") return response.end('{"data":[]}');
    const body = await json(request);
    requests.push(body);
    const text = `Reply ${body.temperature === 0 ? "with no draw" : (body.seed ?? requests.length)}\nA second line.`;
    const logprobs = { tokens: [text], token_logprobs: [-1] };
    const choice = { ...(body.messages ? { delta: { content: text } } : { text, logprobs }), finish_reason: "stop" };
    const usage = { prompt_tokens: 42, completion_tokens: 8 };
    response.end(`data: ${JSON.stringify({ choices: [choice], usage })}\n\n`);
  });
  return { url, requests };
}
