import { json } from "node:stream/consumers";
import { serveOnLoopback } from "./hub.js";

export const STRICT_KEY = "sk-of-the-strict-stand-in";

/** Those of `ChatCompletionCreateParamsBase` in the official client. */
const FIELDS = `messages model audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
  max_tokens metadata modalities moderation n parallel_tool_calls prediction presence_penalty prompt_cache_key
  prompt_cache_options prompt_cache_retention reasoning_effort response_format safety_identifier seed service_tier stop
  store stream stream_options temperature tool_choice tools top_logprobs top_p user verbosity web_search_options`.split(
  /\s+/,
);
const NOT_FOR_REASONING = ["stop", "top_p", "presence_penalty", "frequency_penalty", "logprobs", "logit_bias"];
/** What the reasoning model spends before it answers. */
export const UNSEEN_TOKENS = 900;

function faultIn(body) {
  const unknown = Object.keys(body).filter((key) => !FIELDS.includes(key));
  if (unknown.length > 0) return `Unrecognized request arguments supplied: ${unknown.join(", ")}`;
  const { stop, seed = 0, temperature = 1, response_format: format } = body;
  if (stop && (stop.length === 0 || stop.length > 4)) return "Invalid 'stop': expected an array of 1 to 4 items.";
  if (!Number.isSafeInteger(seed)) return "Invalid 'seed': expected an integer.";
  if (temperature > 2) return "Invalid 'temperature': expected a value <= 2.";
  const { strict, schema } = format?.json_schema ?? {};
  if (strict && Object.keys(schema.properties).some((key) => !schema.required?.includes(key))) {
    return "Invalid schema for response_format 'reply': 'required' must include every key in properties.";
  }
  if (body.model !== "o4-mini") return undefined;
  if ("max_tokens" in body) {
    return "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
  }
  const unsupported = NOT_FOR_REASONING.find((key) => key in body) ?? (temperature !== 1 && "temperature");
  return unsupported && `Unsupported parameter: '${unsupported}' is not supported with this model.`;
}

function deltasFor({ tools, tool_choice, response_format }, { prose, json }) {
  if (prose) return [{ content: prose }];
  if (response_format) return [{ content: json }];
  if (tool_choice !== "required") return [{ content: "Happy to help." }, { content: " END More." }];
  const parts = [{ name: tools[0].function.name, arguments: "" }, { arguments: '{"port":' }, { arguments: '"Oban"}' }];
  return parts.map((part) => ({ tool_calls: [{ index: 0, function: part }] }));
}

/**
 * A stand-in for a hosted API, which refuses what OpenAI's does. Its key may not list the models, and "o4-mini" thinks
 * unseen. Setting `prose` makes it ignore formats and tools. `answered` has the bodies that it did not refuse.
 */
export async function startStrictApi() {
  const api = { answered: [], refused: [], prose: undefined, json: "{}" };
  const origin = await serveOnLoopback(async (request, response) => {
    const refuse = (status, message) => response.writeHead(status).end(JSON.stringify({ error: { message } }));
    if (request.headers.authorization !== `Bearer ${STRICT_KEY}`) return refuse(401, "Incorrect API key provided.");
    if (request.method === "GET") return refuse(403, "Missing scopes: api.model.read.");
    const body = await json(request);
    const fault = faultIn(body);
    (fault ? api.refused : api.answered).push(body);
    if (fault) return refuse(400, fault);
    const unseen = body.model === "o4-mini" ? UNSEEN_TOKENS : 0;
    const isSpent = unseen >= (body.max_completion_tokens ?? Infinity);
    const choices = [
      ...(isSpent ? [] : deltasFor(body, api)).map((delta) => ({ delta })),
      { delta: {}, finish_reason: isSpent ? "length" : "stop" },
    ];
    const usage = {
      prompt_tokens: 9,
      completion_tokens: unseen + 6,
      completion_tokens_details: { reasoning_tokens: unseen },
    };
    const chunks = [...choices.map((choice) => ({ choices: [choice] })), { choices: [], usage }];
    response.end(`${chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("")}data: [DONE]\n\n`);
  });
  return Object.assign(api, { url: `${origin}/v1` });
}
