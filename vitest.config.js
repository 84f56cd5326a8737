import { defineConfig } from "vitest/config";

const shared = { setupFiles: ["test/support/setup.ts"], testTimeout: 60_000, hookTimeout: 60_000 };

export default defineConfig({
  test: {
    // Compute threads spin while they wait, so two files at once take longer than one after the other.
    fileParallelism: false,
    expect: { poll: { timeout: 30_000, interval: 20 } },
    projects: [
      { extends: true, test: { ...shared, name: "offline", include: ["{src,bench,test/e2e}/**/*.test.ts"] } },
      {
        extends: true,
        test: {
          ...shared,
          name: "models",
          include: ["test/models/*.test.ts"],
          testTimeout: 600_000,
          hookTimeout: 900_000,
        },
      },
    ],
  },
});
