import { once } from "node:events";
import { createWriteStream } from "node:fs";
import { extname } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Busboy, type BusboyInstance } from "@fastify/busboy";
import type { Context } from "hono";
import { invalid, PaddockError, rootCause, systemCode, tooLarge } from "../../../errors/errors.js";
import { upTo } from "../../../input/limits.js";

const FORM_LIMITS = { fields: 64, fieldSize: 64 << 10, files: 1 };
const FORM_RULE = "Send multipart/form-data with the recording as file, as in: curl -F file=@speech.wav";

export interface Upload {
  path: string;
  /** A name that ends in [] has a list. */
  fields: Record<string, string | string[]>;
}

function formParser(contentType: string): BusboyInstance | undefined {
  try {
    return /^multipart\//i.test(contentType)
      ? new Busboy({ headers: { "content-type": contentType }, limits: FORM_LIMITS })
      : undefined;
  } catch {
    // It has no usable boundary.
    return undefined;
  }
}

/** Streams the form's one file to `stem`, plus its own extension, which outside back ends go by. */
export async function receiveUpload({ req }: Context, stem: string, maxBytes: number): Promise<Upload> {
  const refusal = tooLarge(
    `The upload is larger than the limit of ${maxBytes / 2 ** 20} MB. Compress or split it, or raise UPLOAD_LIMIT.`,
  );
  if (Number(req.header("content-length")) > maxBytes) throw refusal;
  const form = formParser(req.header("content-type") ?? "");
  if (!form || !req.raw.body) throw invalid(`The request is not a form. ${FORM_RULE}`);
  const fields = new Map<string, string | string[]>();
  const written: Promise<string>[] = [];
  const failed = new AbortController();
  form.on("field", (name, value) =>
    fields.set(name, name.endsWith("[]") ? [fields.get(name) ?? [], value].flat() : value),
  );
  form.on("filesLimit", () => failed.abort(invalid("The form holds several files. Send one at a time.")));
  form.on("file", (_, file, filename) => {
    const path = stem + (/^\.\w{1,5}$/.exec(extname(filename ?? ""))?.[0] ?? "");
    const writing = pipeline(file, createWriteStream(path), { signal: failed.signal }).then(() => path);
    writing.catch((error: unknown) => failed.abort(error));
    written.push(writing);
  });
  try {
    // Cancelling would close the connection before a refusal is sent.
    const body = Readable.from(upTo(req.raw.body.values({ preventCancel: true }), maxBytes, () => refusal));
    await once(body.on("error", (error) => failed.abort(error)).pipe(form), "finish", { signal: failed.signal });
    const [path] = await Promise.all(written);
    if (path) return { path, fields: Object.fromEntries(fields) };
    throw invalid(`The form holds no file. ${FORM_RULE}`);
  } catch (error) {
    failed.abort(error);
    await Promise.allSettled(written);
    const cause: unknown = failed.signal.reason;
    throw cause instanceof PaddockError || systemCode(cause)?.startsWith("EN")
      ? cause
      : invalid(`The form is incomplete (${rootCause(cause)}). Send it again.`);
  }
}
