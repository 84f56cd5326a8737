import { expect, test } from "vitest";
import { parseAddress } from "./listen.js";

test.each([
  ["127.0.0.1:8080", "127.0.0.1"],
  ["localhost:8080", "localhost"],
  ["[::1]:8080", "::1"],
])("%s is loopback", (text, host) => expect(parseAddress(text)).toEqual({ host, port: 8080, isPublic: false }));

test.each([":8080", "0.0.0.0:8080", "[::]:8080", "127.0.0.1.example:8080"])("%s is public", (text) => {
  expect(parseAddress(text).isPublic).toBe(true);
});
