// LocalAI's flags. Each has a variable of its own name, which may also begin with LOCALAI_.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { InvalidArgumentError, Option } from "commander";
import { hasVisibleFiles } from "../../host/disk.js";
import { parseCount } from "../options.js";

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** What followed a switch and was not its value, but a model to serve. */
export const swallowed: string[] = [];

export function switchValue(text: string): boolean | undefined {
  return /^(1|t|true|yes|on)$/i.test(text) ? true : /^(0|f|false|no|off)$/i.test(text) ? false : undefined;
}

/** As Go writes it. */
function parseDuration(text: string): number {
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|s|m|h)/gy)];
  const ms = parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * (UNIT_MS[unit as string] as number), 0);
  if (ms > 0 && parts.map(([part]) => part).join("") === text) return ms;
  throw new InvalidArgumentError("Give a time with its unit, such as 500ms, 15m or 1h30m.");
}

function parseList(text: string, earlier: string[] = []): string[] {
  const items = text.replace(/^\[(.*)\]$/s, "$1").split(",");
  return [...earlier, ...items.map((item) => item.trim().replace(/^(["'])(.*)\1$/, "$2")).filter(Boolean)];
}

function option(flags: string, description: string, variable?: string): Option {
  const made = new Option(flags, description).helpGroup("As in LocalAI:");
  return made.env(variable ?? made.name().toUpperCase().replaceAll("-", "_"));
}

const toggle = (name: string, description: string): Option =>
  option(`--${name} [true|false]`, description).argParser((text) => switchValue(text) ?? Boolean(swallowed.push(text)));
const duration = (name: string, description: string): Option =>
  option(`--${name} <time>`, description).argParser(parseDuration);

/** They are taken, so that a command line that worked still starts, and then named. */
export const UNHONOURED = [
  ...["f16", "preload-backend-only", "autoload-galleries", "memory-reclaimer"].map((name) => toggle(name, "")),
  ...[
    ...["upload-path", "image-path", "audio-path", "generated-content-path"],
    ...["backend-assets-path", "backends-path", "memory-reclaimer-threshold", "model-load-failure-cooldown"],
  ].map((name) => option(`--${name} <value>`, "")),
].map((each) => each.hideHelp());

export const LOCALAI_OPTIONS = [
  option(
    "--models-path <folder>",
    "configs, templates and weights (default: ./models if it exists, else one in the data folder)",
  ),
  option("--config-file <file>", "a YAML list of further configs"),
  option("--models-config-file <file>", "").hideHelp(),
  option("--default-model <name>", "answers when a request names no model, or an unknown one"),
  option("--context-size <tokens>", "for a config that sets none (default: 8192, or the model's if less)").argParser(
    parseCount,
  ),
  option("--galleries <json>", "a list of {name, url} (default: LocalAI's own)"),
  option("--models <names>", "gallery models, repositories or URIs to install at the start").argParser(parseList),
  option("--preload-models <json>", "a list of bodies for /models/apply, to install at the start"),
  option("--preload-models-config <file>", "the same, as a YAML file"),
  option("--load-to-memory <names>", "models to load at the start").argParser(parseList),
  option("--api-keys <keys>", "admin keys; prefer the variable, which other users cannot see", "API_KEY").argParser(
    parseList,
  ),
  option("--external-grpc-backends <list>", "name:program or name:host:port, for a config's backend").argParser(
    parseList,
  ),
  option("--upload-limit <MB>", "the largest recording (default: 256)").argParser(parseCount),
  toggle("cors", "let other web pages call the server"),
  option("--cors-allow-origins <origins>", "which pages (default: all)").argParser(parseList),
  option("--max-active-backends <count>", "the most models that are loaded at once").argParser(parseCount),
  toggle("single-active-backend", "the same as a limit of 1"),
  toggle("watchdog-idle", "unload idle models"),
  duration("watchdog-idle-timeout", "default: 15m"),
  toggle("watchdog-busy", "stop a model whose request takes too long"),
  duration("watchdog-busy-timeout", "default: 5m"),
  duration("watchdog-interval", "default: 500ms"),
  toggle("disable-webui", "serve no console"),
  toggle("disable-metrics-endpoint", "serve no /metrics"),
  toggle("disable-gallery-endpoint", "serve no route that lists or changes the models folder's files"),
  toggle("debug", "log each request's settings, prompt and output"),
  ...UNHONOURED,
];

type Path = "modelsPath" | "configFile" | "modelsConfigFile" | "preloadModelsConfig";
type Text = "defaultModel" | "galleries" | "preloadModels";
type Count = "uploadLimit" | "contextSize" | "maxActiveBackends";
type Time = "watchdogIdleTimeout" | "watchdogBusyTimeout" | "watchdogInterval";
type List = "externalGrpcBackends" | "models" | "loadToMemory" | "apiKeys" | "corsAllowOrigins";
type Feature = "Webui" | "MetricsEndpoint" | "GalleryEndpoint";
type Switch = "cors" | "singleActiveBackend" | "watchdogIdle" | "watchdogBusy" | "debug" | `disable${Feature}`;
export type LocalAiOptions = Partial<
  Record<Path | Text, string> & Record<Count | Time, number> & Record<List, string[]> & Record<Switch, boolean>
>;

/** An empty ./models does not hide the models in the data folder, where a restore puts them. */
export function modelsPathOf({ modelsPath, data }: LocalAiOptions & { data?: string }): string | undefined {
  if (modelsPath !== undefined) return resolve(modelsPath);
  if (!statSync("models", { throwIfNoEntry: false })?.isDirectory()) return undefined;
  const own = data && resolve(data, "models");
  return own && hasVisibleFiles(own) && !hasVisibleFiles("models") ? own : resolve("models");
}
