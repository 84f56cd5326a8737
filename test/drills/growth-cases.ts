// What users bring in bulk.
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../../src/input/limits.js";
import { CHAT } from "../support/api.js";
import { fixture, STORY } from "../support/fixtures.js";
import { tinyEmbedder } from "../support/folder.js";
import { convertFolder } from "../support/native.js";
import { HELLO, LLAMA, many } from "./support.js";

const model = "tiny-llama";
let serial = 0;

export async function prepare(server, modelsFolder) {
  copyFileSync(await convertFolder(tinyEmbedder()), join(modelsFolder, "embedder.gguf"));
  await server.deploy({ model_repo: LLAMA, reward_repo: fixture("tiny-reward-1"), generation_params: { best_of: 1 } });
}

// No two are alike, so that no cache answers.
const word = () => `w${String(serial++).padStart(7, "0")}`;
const prose = (chars) => word() + STORY.repeat(Math.ceil(chars / STORY.length)).slice(0, chars);
const turns = (count, chars = 60) =>
  many(count - (count % 2) + 1, (index) => ({ role: index % 2 ? "assistant" : "user", content: prose(chars) }));
const fields = (count, value) => Object.fromEntries(many(count, () => [word(), value]));

const FIXED = { model, seed: 1, max_tokens: 8, ignore_eos: true };
const CUT = { max_input_tokens: 256 };
const chat = (more) => ["/v1/chat/completions", { ...FIXED, messages: HELLO, ...more }];
const chaiverse = (more) => [
  `/models/${model}/chat`,
  { ...CHAT, generation_params: { ...CUT, max_output_tokens: 4 }, ...more },
];
const schema = (schema) =>
  chat({ ignore_eos: false, response_format: { type: "json_schema", json_schema: { schema } } });
const grammar = (text) => chat({ ignore_eos: false, grammar: text });

const card = (book) => ({ spec: "chara_card_v2", data: { name: word(), first_mes: "Hi", character_book: book } });
/** Scans the book and writes the prompt, as a battle does. */
async function scene(server, book) {
  const { id } = await server.ok("/v1/characters", card(book));
  return ["/v1/arena/fit", { characters: [id] }];
}
const entry = (key, content, more) => ({ keys: [key], content, ...more });

/** The largest size, and for a size, the path, the body and any error that is expected. */
export const INPUTS = {
  messages: [3200, (size) => chat({ ...CUT, messages: turns(size) })],
  "messages of a Chaiverse chat": [
    3200,
    (size) => chaiverse({ chat_history: turns(size).map(({ role, content }) => ({ sender: role, message: content })) }),
  ],
  "messages of an Anthropic chat": [3200, (size) => ["/v1/messages", { ...FIXED, ...CUT, messages: turns(size) }]],
  "messages of an Ollama chat": [
    3200,
    (size) => ["/api/chat", { model, messages: turns(size), options: { num_predict: 4, ...CUT } }],
  ],
  "items of a Response": [
    3200,
    (size) => ["/v1/responses", { model, input: turns(size), max_output_tokens: 16, truncation: "auto", ...CUT }],
  ],
  "calls and their results": [
    1600,
    (size) => {
      const pair = (id) => [
        { role: "assistant", tool_calls: [{ id, type: "function", function: { name: "f", arguments: "{}" } }] },
        { role: "tool", tool_call_id: id, content: "1" },
      ];
      return chat({ ...CUT, messages: [...HELLO, ...many(size, word).flatMap(pair), ...HELLO] });
    },
  ],
  "parts of a message": [
    LIMITS.contentParts,
    (size) =>
      chat({ ...CUT, messages: [{ role: "user", content: many(size, () => ({ type: "text", text: prose(60) })) }] }),
  ],
  "characters of a message": [400_000, (size) => chat({ ...CUT, messages: [{ role: "user", content: prose(size) }] })],
  "spaces in a message": [
    100_000,
    (size) => chat({ ...CUT, messages: [{ role: "user", content: `a${" ".repeat(size)}${word()}` }] }),
  ],
  "characters of a persona": [400_000, (size) => chaiverse({ memory: prose(size) })],
  "characters to tokenize": [200_000, (size) => ["/v1/tokenize", { model, content: prose(size) }]],
  "letters of one word to tokenize": [100_000, (size) => ["/v1/tokenize", { model, content: "the".repeat(size / 3) }]],
  "fields that are ignored": [32_000, (size) => chat(fields(size, 1))],
  prompts: [LIMITS.prompts, (size) => ["/v1/completions", { ...FIXED, prompt: many(size, () => prose(60)) }]],
  "tokens of a reply": [800, (size) => chat({ max_tokens: size })],
  "tokens of a stream with log-probabilities": [
    480,
    (size) => chat({ max_tokens: size, stream: true, logprobs: true, top_logprobs: 5 }),
  ],
  "tokens of a reply with penalties": [
    800,
    (size) =>
      chat({
        max_tokens: size,
        presence_penalty: 0.1,
        repetition_penalty: 1.1,
        repeat_last_n: 64,
        dry_multiplier: 0.8,
      }),
  ],
  "tokens of a reply under a grammar": [800, (size) => chat({ max_tokens: size, grammar: "root ::= [a-z ]{100000}" })],
  candidates: [LIMITS.candidates, (size) => chat({ n: size })],
  "candidates to score": [LIMITS.candidates, (size) => chat({ best_of: size })],
  "stop words": [LIMITS.stopWords, (size) => chat({ stop: many(size, word), max_tokens: 32 })],
  "banned strings": [LIMITS.bannedStrings, (size) => chat({ banned_strings: many(size, word), max_tokens: 32 })],
  "biased tokens": [16_000, (size) => chat({ logit_bias: many(size, (index) => [index % 384, 0.01]) })],
  // They are compiled and written out before the tiny context refuses them.
  tools: [
    LIMITS.tools,
    (size) =>
      chat({
        tools: many(size, () => ({ type: "function", function: { name: word() } })),
        tool_choice: "required",
      }).concat("context_length_exceeded"),
  ],
  "properties of a schema": [800, (size) => schema({ type: "object", properties: fields(size, { type: "integer" }) })],
  "required properties of a schema": [
    800,
    (size) => {
      const properties = fields(size, { type: "integer" });
      return schema({ type: "object", properties, required: Object.keys(properties) });
    },
  ],
  "values of an enum": [6400, (size) => schema({ enum: many(size, word) })],
  "choices of a list without repeats": [
    96,
    (size) => schema({ type: "array", uniqueItems: true, items: { enum: many(size, word) } }),
  ],
  "definitions of a schema": [
    320,
    (size) => {
      const names = many(size, word);
      const each = (make) => Object.fromEntries(names.map((name) => [name, make(name)]));
      return schema({
        $defs: each(() => ({ enum: [word(), word()] })),
        properties: each((name) => ({ $ref: `#/$defs/${name}` })),
      });
    },
  ],
  ...Object.fromEntries(
    ["anyOf", "oneOf"].map((keyword) => {
      const option = () => ({ type: "object", properties: { kind: { const: word() } }, required: ["kind"] });
      return [`options of ${keyword}`, [80, (size) => schema({ [keyword]: many(size, option) })]];
    }),
  ),
  "characters of a pattern": [
    1920,
    (size) => schema({ type: "string", pattern: `^(${many(size / 10, word).join("|")})$` }),
  ],
  "options of a grammar": [3200, (size) => grammar(`root ::= ${many(size, () => `"${word()}"`).join(" | ")}`)],
  "rules of a grammar": [
    1600,
    (size) =>
      grammar(
        `root ::= "${word()}" r0\n${many(size, (index) => `r${index} ::= "a" r${index + 1}\n`).join("")}r${size} ::= "b"`,
      ),
  ],
  "entries of a card": [
    3200,
    (size) => ["/v1/characters", card({ entries: many(size, () => entry(word(), prose(200))) })],
  ],
  "lore that a scene calls up": [
    1600,
    (size, server) => scene(server, { entries: many(size, () => entry(word(), prose(20), { constant: true })) }),
  ],
  "lore that calls up lore": [
    640,
    (size, server) => {
      const keys = ["Hi", ...many(size, word)];
      return scene(server, {
        recursive_scanning: true,
        entries: many(size, (index) => entry(keys[index], keys[index + 1])),
      });
    },
  ],
  "messages of a saved chat": [
    LIMITS.messages - 32,
    (size) => {
      const line = ({ role, content }) => JSON.stringify({ name: role, is_user: role === "user", mes: content });
      return ["/v1/chats", turns(size).map(line).join("\n")];
    },
  ],
  "texts to embed": [1024, (size) => ["/v1/embeddings", { model: "embedder.gguf", input: many(size, word) }]],
  "texts to rank": [
    1024,
    (size) => ["/v1/rerank", { model: "embedder.gguf", query: word(), documents: many(size, word) }],
  ],
};

/** One input for each part of the code, and those that have been too slow. */
export const SHORT_FORM = [
  "messages",
  "characters of a message",
  "characters to tokenize",
  "prompts",
  "tokens of a reply with penalties",
  "candidates to score",
  "banned strings",
  "tools",
  "values of an enum",
  "choices of a list without repeats",
  "definitions of a schema",
  "options of oneOf",
  "options of a grammar",
  "lore that calls up lore",
  "messages of a saved chat",
];
