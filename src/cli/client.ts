import { type Failure, PaddockError, rootCause } from "../common/errors.js";
import type { ModelInfo } from "../control/http/chaiverse/model-info.js";

/** Calls a paddock server, and turns its refusals back into errors. */
export class Client {
  readonly url: string;

  constructor(url: string) {
    this.url = (url.includes("://") ? url : `http://${url}`).replace(/(\/v1)?\/*$/, "");
    if (!URL.canParse(this.url)) {
      throw new PaddockError("invalid_request", `"${url}" is not a URL. Write it like http://127.0.0.1:8080.`);
    }
  }

  /** POSTs when there is a body. */
  async request(path: string, body?: object): Promise<Response> {
    const init = body && {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    };
    const response = await fetch(this.url + path, init).catch((error: unknown) => {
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

  async json<T>(path: string, body?: object): Promise<T> {
    return (await (await this.request(path, body)).json()) as T;
  }

  info(name: string): Promise<ModelInfo> {
    return this.json(`/models/${encodeURIComponent(name)}`);
  }
}
