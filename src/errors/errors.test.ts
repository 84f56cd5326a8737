import { expect, test } from "vitest";
import { toFailure } from "./errors.js";

test.each([
  [new Error(""), "Error with no message"],
  ["", "an error with no message"],
  [new TypeError("fetch failed", { cause: new Error("getaddrinfo EAI_AGAIN hub") }), "getaddrinfo EAI_AGAIN hub"],
  [
    new TypeError("fetch failed", { cause: new AggregateError([new Error("connect ECONNREFUSED")]) }),
    "connect ECONNREFUSED",
  ],
])("a failure gives its root cause, and is never empty (%#)", (error, message) => {
  expect(toFailure(error)).toEqual({ code: "internal", message });
});
