import { expect, test } from "vitest";
import { paddock } from "../../../test/support/processes.js";

test.each(["job", "worker"])("outside a pod, the %s program says where it belongs, and nothing else", async (name) => {
  const { code, stderr } = await paddock([], { program: [process.execPath, `dist/worker/pod/${name}.js`] });
  expect(stderr).toMatch(/^[^\n]* is not set\. This program runs in the pods that a paddock server creates\.\n$/);
  expect(code).toBe(1);
});
