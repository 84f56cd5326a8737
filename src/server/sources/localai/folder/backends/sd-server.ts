import type { SdServerBackend } from "../../../../../protocol/backends.js";
import type { ConfigValues } from "../config-schema.js";
import { pathIn } from "../paths.js";

/** LocalAI's options that name a file, and sd-server's flag for each. */
const FILE_FLAGS = new Map(
  Object.entries({
    vae_path: "--vae",
    clip_l_path: "--clip_l",
    clip_g_path: "--clip_g",
    t5xxl_path: "--t5xxl",
    llm_path: "--llm",
  }),
);

/** `ignored` are the options that it has no place for. */
export function sdServerOf(
  folder: string,
  path: string,
  { options = [], cfg_scale }: ConfigValues,
): { backend: SdServerBackend; ignored: string[] } {
  const given = new Map(options.map((option) => option.split(/:(.*)/s, 2) as [string, string | undefined]));
  const files = [...FILE_FLAGS].flatMap(([key, flag]) =>
    given.get(key) ? [flag, pathIn(folder, given.get(key) as string)] : [],
  );
  return {
    backend: {
      kind: "sd-server",
      flags: [given.has("diffusion_model") ? "--diffusion-model" : "--model", path, ...files],
      sampler: given.get("sampler"),
      cfgScale: cfg_scale,
    },
    ignored: [...given.keys()].filter((key) => !FILE_FLAGS.has(key) && key !== "diffusion_model" && key !== "sampler"),
  };
}
