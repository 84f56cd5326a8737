import { invalid } from "../../../../errors/errors.js";
import type { HubAccess } from "../../../../hub/repository.js";
import { shownUri } from "../../../../input/secrets.js";

const HUB_URI = /^(?:huggingface:\/\/|hf:\/\/|hf\.co\/)([^/@]+\/[^/@]+)\/?([^@]*)(?:@(.+))?$/;
const GITHUB_URI = /^github:(?:\/\/)?([^/]+\/[^/]+)\/([^@]+)(?:@(.+))?$/;
const OLLAMA_URI = /^ollama:\/\/(?:([^/]+[.:][^/]+)\/)?(?:([\w.-]+)\/)?([\w.-]+)(?::([\w.-]+))?$/;
/** A signed link has a few thousand. Parsing a host name takes time with the square of its length. */
const MAX_URI_CHARS = 16_000;

function requireShort(uri: string): void {
  if (uri.length <= MAX_URI_CHARS) return;
  throw invalid(`A URI has ${uri.length} characters, and the limit is ${MAX_URI_CHARS}. Give a shorter one.`);
}

export const isUri = (text: string): boolean => /^([a-z]+:\/\/|github:|hf\.co\/)/.test(text);

export function hubFileOf(uri: string): { repository: string; path: string; revision: string } | undefined {
  const [, repository, path = "", revision = "main"] = HUB_URI.exec(uri) ?? [];
  return repository ? { repository, path, revision } : undefined;
}

/** The URL that the model's manifest and blobs are under. Only a registry on this machine is plain HTTP. */
export function ollamaModelOf(uri: string): { base: string; tag: string } | undefined {
  requireShort(uri);
  const [, host = "registry.ollama.ai", owner = "library", model, tag = "latest"] = OLLAMA_URI.exec(uri) ?? [];
  const scheme = /^(127\.0\.0\.1|localhost)(:|$)/.test(host) ? "http" : "https";
  return model ? { base: `${scheme}://${host}/v2/${owner}/${model}`, tag } : undefined;
}

export function urlOf(uri: string, { endpoint }: HubAccess): URL {
  requireShort(uri);
  const [hubFile, [, project, path, branch = "main"]] = [hubFileOf(uri), GITHUB_URI.exec(uri) ?? []];
  if (hubFile?.path) return new URL(`${endpoint}/${hubFile.repository}/resolve/${hubFile.revision}/${hubFile.path}`);
  if (project) return new URL(`https://raw.githubusercontent.com/${project}/${branch}/${path}`);
  const url = uri.replace(/^https:\/\/huggingface\.co(?=\/)/, endpoint);
  if (/^(https?|file):\/\//.test(url) && URL.canParse(url)) return new URL(url);
  throw invalid(
    `${JSON.stringify(shownUri(uri))} cannot be fetched. Use http, https, file, github:owner/repo/path, huggingface://owner/repo/path or ollama://model; OCI images are not supported.`,
  );
}
