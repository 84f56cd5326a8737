import { setTimeout as delay } from "node:timers/promises";
import { z } from "zod";
import { requirePart } from "../../host/optional-parts.js";
import type { BackendStart, SdServerBackend } from "../../protocol/backends.js";
import { oneAtATime } from "../../fairness/fair-gate.js";
import type { Handlers } from "../operations-server.js";
import { HttpBackend } from "./http-backend.js";
import { freePort, startProgram } from "./program.js";

/** A large picture on a CPU. */
const TIMEOUT_MS = 3_600_000;
const POLL_MS = 200;

const imagesSchema = z.object({ images: z.array(z.string()).min(1) });
/** sd-server reads settings, and names of files, from tags in a prompt. */
const withoutTags = (prompt: string): string => prompt.replace(/<(?=\/?(sd_cpp_extra_args|lora))/g, "< ");

/** stable-diffusion.cpp's server, through its WebUI routes, which take every setting as a field. */
export async function sdServer({ backend, label, threads }: BackendStart<SdServerBackend>): Promise<Handlers> {
  const port = String(await freePort());
  const flags = [...backend.flags, "--threads", String(threads), "--listen-ip", "127.0.0.1", "--listen-port", port];
  await startProgram(requirePart("sd-server"), flags);
  const server = new HttpBackend({ url: `http://127.0.0.1:${port}`, label, timeoutMs: TIMEOUT_MS });
  // It listens once it has loaded, and the runtime limits the wait.
  while (!(await server.json(z.object({}), "/v1/models").catch(() => undefined))) await delay(POLL_MS);
  const gate = oneAtATime();
  return {
    async *draw({ prompt, negativePrompt, source, width, height, steps, seed, scope }, signal) {
      const body = {
        ...{ width, height, steps, seed, cfg_scale: backend.cfgScale, sampler_name: backend.sampler },
        prompt: withoutTags(prompt),
        negative_prompt: withoutTags(negativePrompt),
        init_images: source && [source],
      };
      const path = `/sdapi/v1/${source ? "img2img" : "txt2img"}`;
      const { images } = await gate.run(scope, signal, () => server.json(imagesSchema, path, body, signal));
      yield { type: "image", image: images[0] as string };
    },
  };
}
