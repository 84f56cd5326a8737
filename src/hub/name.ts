import { isAbsolute } from "node:path";

export interface HubName {
  repository: string;
  /** A branch, a tag or a commit. */
  revision: string;
  /** In a GGUF repository: a quantization, or a file's path. */
  choice?: string;
}

const PART = String.raw`\w[\w.-]{0,95}`;
const SUFFIX = String.raw`\w[\w./+-]{0,254}`;
const NAME = new RegExp(`^((?:${PART}/)?${PART})(?:@(${SUFFIX}))?(?::(${SUFFIX}))?(?:@(${SUFFIX}))?$`);

/** Reads `owner/name@revision:choice`, with its suffixes in either order. The oldest repositories have no owner. */
export function parseHubName(name: string): HubName | undefined {
  const [, repository, before, choice, after] = NAME.exec(name) ?? [];
  if (!repository || (before && after) || name.includes("..")) return undefined;
  return { repository, revision: before ?? after ?? "main", choice };
}

/** Whether a user may name a model so. A name with no owner is more often a mistyped path. */
export function isSourceName(name: string): boolean {
  return isAbsolute(name) ? !name.includes("\0") : Boolean(parseHubName(name)?.repository.includes("/"));
}

const HUB_LINK =
  /^(?:https?:\/\/)?(?:huggingface\.co|hf\.co)\/([^/]+\/[^/?#]+)(?:\/(?:tree|blob|resolve)\/([^/?#]+)(?:\/([^?#]+\.gguf))?)?\/?(?:\?.*)?$/;

/** The name that a link to a model's page or GGUF file stands for. Anything else stays as it is. */
export function fromHubLink(text: string): string {
  const [, repository, revision = "main", file] = HUB_LINK.exec(text) ?? [];
  if (!repository) return text;
  return repository + (revision === "main" ? "" : `@${revision.replaceAll("%2F", "/")}`) + (file ? `:${file}` : "");
}
