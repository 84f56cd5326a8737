import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { fixture } from "../test/support/fixtures.js";
import { BOT_NAME, readChats } from "./chats.js";

test("the default chats are joined until they overflow, and no two start alike", () => {
  const chats = readChats(fileURLToPath(new URL("chats.csv", import.meta.url)), 5, 11);
  expect(new Set(chats.map(({ persona }) => persona)).size).toBe(5);
  for (const { history, script } of chats) {
    expect(history.map(({ message }) => message).join("").length).toBeGreaterThanOrEqual(2400);
    expect([history.at(-1).sender, script.length]).toEqual([BOT_NAME, 11]);
  }
});

test("a file with no chats is refused", () => {
  expect(() => readChats(fixture("tiny-llama/chat_template.jinja"), 1, 1)).toThrow(
    /holds no chats|cannot be read as CSV/,
  );
});
