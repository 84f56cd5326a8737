import { setTimeout as delay } from "node:timers/promises";
import { Agent, getGlobalDispatcher, setGlobalDispatcher } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { serveOnLoopback } from "../../test/support/hub.js";
import { Client } from "./client.js";

test("work on the server may take longer than fetch would wait", async () => {
  const usual = getGlobalDispatcher();
  // A stand-in for its five minutes.
  setGlobalDispatcher(new Agent({ headersTimeout: 1 }));
  onTestFinished(() => setGlobalDispatcher(usual));
  const gaveUp = new AbortController();
  const url = await serveOnLoopback(async (request, response) => {
    while (!gaveUp.signal.aborted) await delay(20);
    response.end('{"text":"heard"}');
  });
  const answer = new Client(url).json("/v1/audio/transcriptions", {}).catch((error) => error.message);
  for (let round = 0; round < 2; round++) {
    await expect(fetch(url)).rejects.toMatchObject({ cause: { code: "UND_ERR_HEADERS_TIMEOUT" } });
  }
  gaveUp.abort();
  expect(await answer).toEqual({ text: "heard" });
});
