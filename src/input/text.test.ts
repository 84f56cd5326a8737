import { expect, onTestFinished, test, vi } from "vitest";
import { parseLenientJson } from "./text.js";

test("a line separator in a string is kept, and writes nothing to the log", () => {
  const warn = vi.spyOn(console, "warn");
  onTestFinished(() => warn.mockRestore());
  expect(parseLenientJson("{'a': 'x\u2028y', b: NaN,}")).toEqual({ a: "x\u2028y", b: NaN });
  expect(warn).not.toHaveBeenCalled();
});
