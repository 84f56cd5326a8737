import { readdirSync } from "node:fs";

const FOLDER = new URL("targets/", import.meta.url);

/** Each target's module, by its name. */
export const TARGETS = new Map(
  readdirSync(FOLDER).map((file) => [file.replace(/\.ts$/, ""), new URL(file, FOLDER).href]),
);
