import type { z } from "zod";

export interface Operation {
  summary: string;
  /** The schemas that the route itself validates with. */
  body?: z.ZodType;
  query?: z.ZodObject;
  /** The fields of a multipart form, beside its file. */
  form?: z.ZodObject;
  /** The media type of a body, or of a reply, that is not JSON. */
  takes?: string;
  gives?: string;
  /** What it gives when `stream` is set. */
  streams?: string;
}

/** By method and path. A path that is served under /v1 too is given without it, and several may share one entry. */
export type Operations = Record<string, string | Operation>;
