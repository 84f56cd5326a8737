import { secret } from "./session.js";
import { Store } from "./store.js";
import type { Problem } from "./types.js";

export const isConnected = new Store(true);

export class ApiError extends Error {
  /** `code` is the server's, or "unreachable". */
  constructor(
    readonly code: string,
    message: string,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

export function toApiError(error: unknown): ApiError {
  if (error instanceof ApiError) return error;
  return new ApiError("unreachable", "The server did not answer. Check your connection, then try again.");
}

export interface RequestOptions {
  /** A Blob or a form is sent as it is, and anything else as JSON. */
  body?: object;
  method?: "POST" | "PATCH" | "DELETE";
  signal?: AbortSignal;
}

/** `path` is relative to the page. */
export async function request(
  path: string,
  { body, method = body && "POST", signal }: RequestOptions = {},
): Promise<Response> {
  const key = secret.get();
  const headers: Record<string, string> = key ? { authorization: `Bearer ${key}` } : {};
  try {
    const response = await fetch(path, {
      method,
      headers,
      signal,
      body: body instanceof Blob || body instanceof FormData ? body : JSON.stringify(body),
    });
    // Anything but paddock's own JSON, such as a proxy's error page, counts as no answer.
    const refusal = response.ok ? undefined : ((await response.json()) as { error: ApiError }).error;
    isConnected.set(true);
    if (refusal) throw new ApiError(refusal.code, refusal.message, refusal.problems);
    return response;
  } catch (error) {
    if (!(error instanceof ApiError || signal?.aborted)) isConnected.set(false);
    throw toApiError(error);
  }
}

export async function call<T>(path: string, options?: RequestOptions): Promise<T> {
  return (await (await request(path, options)).json()) as T;
}

/** A tag that keeps each value inside its own segment of a path or query. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map((value) => encodeURIComponent(value)));
}
