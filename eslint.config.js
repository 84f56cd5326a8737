import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import reactHooks from "eslint-plugin-react-hooks";
import globals from "globals";
import tseslint from "typescript-eslint";

// Top to bottom: a folder may import only from those after it.
const LAYERS = {
  control: [
    "http",
    "backup",
    "training",
    "submissions",
    "arena",
    "evaluation",
    "serving",
    "catalog",
    "backends",
    "runtimes",
    "accounts",
    "db",
  ],
  compute: ["pod", "job", "train", "worker", "bridge", "media", "engine", "convert", "llama"],
  common: ["protocol", "audio", "examples", "prompt", "reply", "checkpoint", "hub", "blobs", "statistics"],
};
const FORBIDDEN_GROUPS = {
  control: ["cli", "compute"],
  compute: ["cli", "control"],
  common: ["cli", "control", "compute"],
};
const NATIVE = { regex: "^(koffi|@node-llama-cpp/)", message: "Only compute/llama calls native code." };
const DATABASE = { regex: "^(kysely|better-sqlite3|pg$)", message: "Only control uses the database." };
const TESTS = ["**/*.test.ts", "test/**"];

const restrict = (files, patterns) => ({
  files: [files],
  ignores: TESTS,
  rules: { "no-restricted-imports": ["error", { patterns }] },
});
const folders = (names, message) => ({ regex: `^(\\.\\.?/)+(${names.join("|")})/`, message });

const importRules = Object.entries(LAYERS).flatMap(([group, layers]) => {
  const forbidden = FORBIDDEN_GROUPS[group];
  const shared = [folders(forbidden, `${group} may not import ${forbidden.join(" or ")}.`)];
  if (group !== "control") shared.push(DATABASE);
  return [
    restrict(`src/${group}/**`, [...shared, NATIVE]),
    ...layers.map((layer, index) =>
      restrict(`src/${group}/${layer}/**`, [
        ...shared,
        ...(layer === "llama" ? [] : [NATIVE]),
        ...(index > 0 ? [folders(layers.slice(0, index), `${layer} imports only from the folders below it.`)] : []),
      ]),
    ),
  ];
});

export default defineConfig(
  { ignores: ["dist", ".cache"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node }, rules: { curly: ["error", "multi-line"] } },
  { files: ["**/*.{ts,tsx}"], extends: [tseslint.configs.recommended] },
  {
    files: ["src/**/*.ts", "bench/**/*.ts", "web/**/*.{ts,tsx}"],
    ignores: TESTS,
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
  },
  restrict("src/cli/**", [folders(["compute"], "compute runs only in child processes."), NATIVE, DATABASE]),
  importRules,
  {
    files: ["web/**/*.{ts,tsx}"],
    ignores: TESTS,
    plugins: { "react-hooks": reactHooks },
    rules: {
      "react-hooks/rules-of-hooks": "error",
      "react-hooks/exhaustive-deps": "error",
      "@typescript-eslint/no-restricted-imports": [
        "error",
        {
          patterns: [
            { regex: "/src/(?!common/audio/wav)", allowTypeImports: true, message: "The console uses only the API." },
          ],
        },
      ],
    },
  },
);
