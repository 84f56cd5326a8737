import { expect, test } from "vitest";
import { serveOnLoopback } from "../../../../../test/support/hub.js";
import { LIMITS } from "../../../../input/limits.js";
import { readUri } from "./remote.js";

test.each([
  ["says so in its header", { "content-length": LIMITS.galleryBytes + 1 }, 1],
  ["does not say so", {}, LIMITS.galleryBytes + 1],
])("a gallery that is too large and %s is refused before its end", async (_, headers, sentBytes) => {
  const site = await serveOnLoopback((_, response) => response.writeHead(200, headers).write(" ".repeat(sentBytes)));
  const reach = { hub: { endpoint: site, timeoutMs: 30_000 }, signal: new AbortController().signal };
  await expect(readUri(`${site}/index.yaml`, reach)).rejects.toThrow(`is larger than ${LIMITS.galleryBytes} bytes`);
});
