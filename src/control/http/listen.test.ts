import { expect, test } from "vitest";
import { parseAddress } from "./listen.js";

test.each([
  ["127.0.0.1:8080", "127.0.0.1"],
  ["localhost:8080", "localhost"],
  ["[::1]:8080", "::1"],
])("%s is loopback", (text, host) => expect(parseAddress(text, false)).toEqual({ host, port: 8080, isPublic: false }));

test.each([":8080", "0.0.0.0:8080", "[::]:8080", "127.0.0.1.example:8080"])("%s needs the insecure setting", (text) => {
  expect(() => parseAddress(text, false)).toThrow(/LOCALAI_ALLOW_INSECURE_PUBLIC_BIND/);
  expect(parseAddress(text, true).isPublic).toBe(true);
});
