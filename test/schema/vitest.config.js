import { defineConfig } from "vitest/config";

export default defineConfig({
  test: { include: ["test/schema/*.test.ts"], env: { THREADS: "1" }, testTimeout: 0, hookTimeout: 600_000 },
});
