import { type Context, Hono } from "hono";
import { stringify } from "yaml";
import { fileSize } from "../../../host/disk.js";
import { PaddockError, toFailure } from "../../../errors/errors.js";
import { LIMITS } from "../../../input/limits.js";
import { decodeText, isRecord } from "../../../input/text.js";
import { ConfigPlace, type FolderPlace, nameIn, readConfig } from "../../sources/localai/folder/config.js";
import { pathIn, writeWhole } from "../../sources/localai/folder/paths.js";
import { parseYaml } from "../../sources/localai/folder/yaml.js";
import { ownConfig } from "../../sources/localai/gallery/install.js";
import { configFileOf } from "../../sources/localai/gallery/plan.js";
import { allow } from "../../accounts/identify.js";
import { bodyOf } from "../../http/requests.js";
import type { Services } from "../services.js";

export interface FolderModelInfo {
  name: string;
  file: string;
  state: "usable" | "disabled" | "broken";
  problem: string | null;
  notes: string[];
}

/** A config that would work, as YAML or JSON. YAML keeps its comments. */
async function configIn(context: Context, folder: FolderPlace): Promise<{ name: string; text: string }> {
  const text = decodeText(await bodyOf(context, LIMITS.modelConfigBytes), "The config");
  try {
    const [{ value, lineOf } = { value: undefined, lineOf: () => 1 }, ...more] = parseYaml(text, "The config");
    if (!isRecord(value) || !/^[^.\s]/.test(nameIn(value, "")) || more.length > 0) {
      throw new Error("The body must be one model's config, with a name.");
    }
    await readConfig(value, new ConfigPlace(folder, "The config", lineOf, () => undefined));
    return { name: nameIn(value, ""), text: text.trimStart().startsWith("{") ? stringify(value) : text };
  } catch (error) {
    throw new PaddockError("invalid_request", toFailure(error).message);
  }
}

export function configRoutes({ folder }: Services): Hono {
  async function written(context: Context, file: string, text: string): Promise<Response> {
    await writeWhole(pathIn(folder.path, file), text);
    await folder.all(0);
    return context.json({ success: true, message: `Wrote ${file}`, filename: file });
  }
  async function states(): Promise<FolderModelInfo[]> {
    return (await folder.all(0)).map((entry) => {
      const [{ name, file, notes }, problem] = [entry, folder.problemOf(entry) ?? null];
      return { name, file, notes, problem, state: problem ? "broken" : "isDisabled" in entry ? "disabled" : "usable" };
    });
  }
  return new Hono()
    .get("/v1/folder", allow("admin"), async (context) => context.json({ path: folder.path, data: await states() }))
    .post("/models/reload", allow("admin"), async (context) => {
      const problems = (await states()).flatMap(({ problem }) => problem ?? []);
      return context.json({ success: problems.length === 0, message: "The models folder was read again", problems });
    })
    .post("/models/import", allow("admin"), async (context) => {
      const { name, text } = await configIn(context, folder.place);
      if ((await ownConfig(folder, name)) || (await fileSize(pathIn(folder.path, configFileOf(name)))) !== undefined) {
        throw new PaddockError(
          "conflict",
          `There is already a config for ${name}. Change it with POST /models/edit/${name}.`,
        );
      }
      return written(context, configFileOf(name), text);
    })
    .post("/models/edit/:name{.+}", allow("admin"), async (context) => {
      const own = await ownConfig(folder, context.req.param("name"));
      if (!own) {
        throw new PaddockError(
          "model_not_found",
          "The models folder has no config of that name. Add it with POST /models/import.",
        );
      }
      const { name, text } = await configIn(context, folder.place);
      if (own.others.some((other) => other.name === name && !other.isLoose)) {
        throw new PaddockError("conflict", `Another config is named ${name}. Choose another name.`);
      }
      return written(context, own.entry.file, text);
    });
}
