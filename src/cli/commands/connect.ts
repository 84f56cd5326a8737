import { Argument } from "commander";
import { invalid } from "../../errors/errors.js";
import { shell } from "../../host/shell.js";
import { api, Client } from "../client.js";
import { clientCommand, type ClientOptions } from "../options.js";
import { printResult } from "../terminal.js";

interface Connection {
  url: string;
  model: string;
  /** A placeholder: the real one is never printed. */
  key: string;
}

const literal = JSON.stringify;
const HELLO = '[{"role": "user", "content": "Hello"}]';

const CLIENTS: Record<string, (connection: Connection) => string[]> = {
  sillytavern: ({ url, model, key }) => [
    "In API Connections:",
    "  API       Text Completion",
    "  API Type  llama.cpp",
    `  API URL   ${url}`,
    `  API key   ${key}`,
    `This mode keeps min-p, DRY and XTC. If it offers no choice of model, start paddock with --default-model ${shell.quote(model)}`,
  ],
  shellgpt: ({ url, model, key }) => [
    shell.assign("API_BASE_URL", `${url}/v1`),
    shell.assign("OPENAI_API_KEY", key),
    shell.assign("DEFAULT_MODEL", model),
    'sgpt "Hello"',
  ],
  "open-webui": ({ url, key }) => [
    "In Admin Settings, Connections, add an OpenAI connection:",
    `  URL  ${url}/v1`,
    `  Key  ${key}`,
    "From a container, 127.0.0.1 is the container itself: give paddock a key and an --address that it can reach.",
  ],
  openai: ({ url, model, key }) => [
    "from openai import OpenAI",
    `client = OpenAI(base_url=${literal(`${url}/v1`)}, api_key=${literal(key)})`,
    `print(client.chat.completions.create(model=${literal(model)}, max_tokens=32, messages=${HELLO}).choices[0].message.content)`,
    `# In JavaScript: new OpenAI({ baseURL: ${literal(`${url}/v1`)}, apiKey: ${literal(key)} })`,
  ],
  anthropic: ({ url, model, key }) => [
    "from anthropic import Anthropic",
    `client = Anthropic(base_url=${literal(url)}, api_key=${literal(key)})`,
    `print(client.messages.create(model=${literal(model)}, max_tokens=32, messages=${HELLO}).content)`,
    `# In JavaScript: new Anthropic({ baseURL: ${literal(url)}, apiKey: ${literal(key)} })`,
  ],
  ollama: ({ url, model, key }) => [
    "from ollama import Client",
    `client = Client(host=${literal(url)}, headers={"Authorization": "Bearer ${key}"})`,
    `print(client.chat(model=${literal(model)}, messages=${HELLO}).message.content)`,
    `# In JavaScript: new Ollama({ host: ${literal(url)}, headers: { Authorization: "Bearer ${key}" } })`,
  ],
};

const NAMES = Object.keys(CLIENTS);
const lettersOf = (name: string): string => name.toLowerCase().replace(/[^a-z]/g, "");

async function connect(typed: string, { url, json, model: chosen }: ClientOptions & { model?: string }): Promise<void> {
  const name = NAMES.find((each) => lettersOf(each) === lettersOf(typed));
  if (!name) {
    throw invalid(`There are no settings for ${JSON.stringify(typed)}. Choose one of ${NAMES.join(", ")}.`);
  }
  const client = new Client(url);
  // The settings are of use before the server runs, too.
  const first = await client.json(api.v1.models.$get).then(
    ({ data }) => data[0]?.id,
    () => undefined,
  );
  const target = { url: client.url, model: chosen ?? first ?? "MODEL", key: client.key ? "YOUR_KEY" : "none" };
  const lines = CLIENTS[name]?.(target) ?? [];
  printResult({ json }, { client: name, ...target, settings: lines }, lines.join("\n"));
}

export const connectCommand = clientCommand(
  "connect",
  "print the settings that point a client at the server",
  "paddock connect sillytavern",
)
  .addArgument(new Argument("<client>", NAMES.join(", ")))
  .option("--model <name>", "default: the first that the server lists")
  .action(connect);
