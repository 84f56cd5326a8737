import { type Failure, PaddockError, rootCause } from "../errors/errors.js";
import { isLoopback } from "../server/http/access.js";
import type { ModelInfo } from "../server/dialects/chaiverse/model-info.js";

export type Method = "GET" | "POST" | "PATCH" | "DELETE";

let patientAgent: Promise<RequestInit["dispatcher"]> | undefined;

/** fetch gives up after five minutes of silence, and a transcription or a model's warming can take hours. */
const patient = (): NonNullable<typeof patientAgent> =>
  // Node's types are those of its own, older undici.
  (patientAgent ??= import("undici").then(({ Agent }) => new Agent({ headersTimeout: 0, bodyTimeout: 0 }) as never));

/** Calls a paddock server, and turns its refusals back into errors. */
export class Client {
  readonly url: string;

  /** The key has no flag, since other users of a machine can read a command's arguments. */
  constructor(
    url: string,
    readonly key: string | undefined = process.env.PADDOCK_KEY?.trim() || undefined,
  ) {
    this.url = (url.includes("://") ? url : `http://${url}`).replace(/(\/v1)?\/*$/, "");
    if (!URL.canParse(this.url)) {
      throw new PaddockError("invalid_request", `"${url}" is not a URL. Write it like http://127.0.0.1:8080.`);
    }
    if (key !== undefined && !/^[\x21-\x7e]+$/.test(key)) {
      throw new PaddockError("invalid_api_key", "The key holds spaces or other symbols. Copy it again.");
    }
  }

  /** A Buffer or a form is sent as it is, and any other body as JSON. */
  async request(path: string, body?: object, method: Method = body ? "POST" : "GET"): Promise<Response> {
    const [isFile, isForm] = [Buffer.isBuffer(body), body instanceof FormData];
    const headers = {
      ...(body && !isForm && { "content-type": isFile ? "application/octet-stream" : "application/json" }),
      ...(this.key && { authorization: `Bearer ${this.key}` }),
    };
    const response = await fetch(this.url + path, {
      method,
      headers,
      dispatcher: method === "GET" ? undefined : await patient(),
      body: isFile || isForm ? (body as Buffer | FormData) : body && JSON.stringify(body),
    }).catch((error: unknown) => {
      throw new PaddockError(
        "not_found",
        `No paddock server answers at ${this.url} (${rootCause(error)}). Start one with "paddock serve", or set --url.`,
      );
    });
    if (response.ok) return response;
    const { error } = (await response.json().catch(() => ({}))) as { error?: Failure };
    if (error?.message) throw PaddockError.from(error);
    throw new PaddockError(
      "not_found",
      `${this.url} answered HTTP ${response.status}, not as paddock does. Check --url.`,
    );
  }

  async json<T>(path: string, body?: object, method?: Method): Promise<T> {
    return (await (await this.request(path, body, method)).json()) as T;
  }

  async list<T>(path: string): Promise<T[]> {
    return (await this.json<{ data: T[] }>(path)).data;
  }

  /** `path` is the collection's. */
  remove<T>(path: string, id: string): Promise<T> {
    return this.json(`${path}/${encodeURIComponent(id)}`, undefined, "DELETE");
  }

  info(name: string): Promise<ModelInfo> {
    return this.json(`/models/${encodeURIComponent(name)}`);
  }

  submit(route: string, submission: Record<string, unknown>): Promise<{ submission_id: string }> {
    return this.json(`/models/${route}`, this.withToken(submission));
  }

  inspect(submission: Record<string, unknown>): Promise<{ model: { context_tokens: number } }> {
    return this.json("/v1/inspect", this.withToken(submission));
  }

  /** The shell's token goes only to a server on this machine. For another, put hf_token in the settings. */
  private withToken(submission: Record<string, unknown>): Record<string, unknown> {
    const mayPassToken = isLoopback(new URL(this.url).hostname) && !submission.hf_auth_token;
    return mayPassToken ? { ...submission, hf_token: submission.hf_token ?? process.env.HF_TOKEN } : submission;
  }
}
