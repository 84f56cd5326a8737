// Models that libllama does not hold.
import { z } from "zod";
import { digestOf } from "../../blobs/digest.js";
import type { BackendSpec } from "../runtime/runtime.js";

/** Node, and a gRPC client. What the back end itself takes is not known. */
const BRIDGE_BYTES = 100e6;
const URL_RULE = "must be an http or https URL with no password or query, such as http://127.0.0.1:8000/v1";

/** Takes the base URL, with or without /v1 where it has no path, or that of the chat route. It never repeats a password. */
export const serverUrl = z
  .string(URL_RULE)
  .trim()
  .max(2000)
  .overwrite((url) => url.replace(/\/\/[^/]*@/, "//…@").replace(/\?.*/s, "?…"))
  .refine((url) => /^https?:\/\/[^@?#\s]+$/i.test(url) && URL.canParse(url), URL_RULE)
  .transform((url) =>
    url
      .replace(/(\/(chat\/)?completions)?\/*$/, "")
      .replace(/^[a-z]+:\/\/[^/]+$/i, "$&/v1")
      .replace(/^https?/i, (scheme) => scheme.toLowerCase()),
  );

/** `version` changes when its files do. */
export function backendWorker(
  label: string,
  backend: BackendSpec["backend"],
  { memoryBytes = BRIDGE_BYTES, version = "" } = {},
): BackendSpec {
  return { key: digestOf([backend, version]), label, backend, memoryBytes };
}

/** What a recipe says of a model whose weights paddock never reads. */
export const unknownWeights = (
  architecture: string,
): {
  artifact: string;
  architecture: string;
  quantization: string;
  parameters: number;
  weightBytes: number;
  kvBytesPerToken: number;
} => ({
  artifact: "",
  architecture,
  quantization: "as served",
  parameters: 0,
  weightBytes: 0,
  kvBytesPerToken: 0,
});
