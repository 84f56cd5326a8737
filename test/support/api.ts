import OpenAI from "openai";
import { expect } from "vitest";
import { until, watched } from "./fixtures.js";

export const CHAT = {
  memory: "A lighthouse keeper.",
  prompt: "Ada: The lamp is lit.",
  bot_name: "Ada",
  user_name: "You",
  chat_history: [
    { sender: "Ada", message: "Come in." },
    { sender: "user", message: "Thanks." },
  ],
};

/** A user's view of a running server. */
export function apiAt(url, key) {
  const api = {
    url,
    openai: new OpenAI({ baseURL: `${url}/v1`, apiKey: key ?? "none", maxRetries: 0 }),
    async call(path, body, init) {
      const sent = fetch(url + path, {
        ...(body && { method: "POST", body: JSON.stringify(body) }),
        ...(key && { headers: { authorization: `Bearer ${key}` } }),
        ...init,
      });
      const read = async (response) => ({
        status: response.status,
        headers: response.headers,
        body: await response.json(),
      });
      return watched(sent.then(read), () => path);
    },
    /** The same server, as another caller. */
    as: (other) => apiAt(url, other),
    /** The body of a request that must succeed. */
    async ok(path, body, method) {
      const response = await api.call(path, body, method && { method });
      expect(response, `${path}: ${response.body.error?.message}`).toMatchObject({ status: 200 });
      return response.body;
    },
    /** One caller for each new invite. */
    guests: async (request) =>
      (await api.ok("/v1/invites", request)).data.map((invite) => ({ ...api.as(invite.token), invite })),
    info: async (id) => (await api.call(`/models/${id}`)).body,
    async start(submission) {
      const { status, body } = await api.call("/models/submit", submission);
      expect({ status, body }).toMatchObject({ status: 200 });
      return body.submission_id;
    },
    async settled(id) {
      await until(async () => (await api.info(id)).status !== "pending", 600_000);
      return api.info(id);
    },
    submit: async (submission) => api.settled(await api.start(submission)),
    async deploy(submission) {
      const info = await api.submit(submission);
      expect([info.status, info.error]).toEqual(["deployed", null]);
      return info;
    },
    chat: (id, more) => api.call(`/models/${id}/chat`, { ...CHAT, ...more }),
  };
  return api;
}

export const logOf = (info) => info.logs.map(({ entry }) => entry).join("\n");
export const workerPids = (info) => [...logOf(info).matchAll(/process (\d+)/g)].map(([, pid]) => Number(pid));
