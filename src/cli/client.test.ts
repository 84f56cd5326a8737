import { setTimeout as delay } from "node:timers/promises";
import { Agent, getGlobalDispatcher, setGlobalDispatcher } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { serveOnLoopback } from "../../test/support/hub.js";
import { Client, api } from "./client.js";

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
  const answer = new Client(url).json(api.v1.audio.transcriptions.$post).catch((error) => error.message);
  for (let round = 0; round < 2; round++) {
    await expect(fetch(url)).rejects.toMatchObject({ cause: { code: "UND_ERR_HEADERS_TIMEOUT" } });
  }
  gaveUp.abort();
  expect(await answer).toEqual({ text: "heard" });
});

test("a parameter stays inside its own segment, and a path keeps its last slash", async () => {
  const client = new Client(await serveOnLoopback((request, response) => response.end(JSON.stringify(request.url))));
  const revoke = (id) => client.json(api.v1.keys[":id"].$delete, { param: { id } });
  expect([await revoke("a/b?c#d"), await revoke(""), await client.json(api.models["."].$get)]).toEqual([
    "/v1/keys/a%2Fb%3Fc%23d",
    "/v1/keys/%20",
    "/models/",
  ]);
});
