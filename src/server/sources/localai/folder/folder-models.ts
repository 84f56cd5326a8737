import { basename, dirname } from "node:path";
import type { Logger } from "pino";
import { planGguf } from "../../../../checkpoint/gguf/plan.js";
import { expectedBytes } from "../../../../checkpoint/quantization.js";
import type { ModelKind } from "../../../../checkpoint/summary.js";
import { digestOf } from "../../../../blobs/digest.js";
import { fileSize } from "../../../../host/disk.js";
import { PaddockError } from "../../../../errors/errors.js";
import { sourceReader } from "../../../../hub/reader.js";
import { resolveSource } from "../../../../hub/resolve.js";
import type { Source } from "../../../../hub/source.js";
import { PYGMALION } from "../../../../prompt/formatter.js";
import { unlessAborted } from "../../../../input/time.js";
import type { WorkerSpec } from "../../../runtime/runtime.js";
import type { BuildingServices } from "../../../models/auxiliary-builds.js";
import { fetchFile } from "../gallery/files.js";
import { TEMPERATURE_LAST } from "../../../../protocol/parameters.js";
import { defaultParams, type RecipeParams } from "../../../models/default-params.js";
import type { Model } from "../../../models/models.js";
import { unknownWeights } from "../../../models/outside.js";
import { type Recipe, type RecipeModel, servedContextTokens, workerNeeds } from "../../../models/recipe.js";
import { buildWeights, type Loaded, releaseOthers, wasBuilt } from "./built-weights.js";
import type { ModelConfig } from "./config.js";
import { filesOf, type ModelsFolder, type Usable, versionOf } from "./models-folder.js";
import { missingFile, otherWorker } from "./other-models.js";
import { pathIn } from "./paths.js";
import { requireGguf } from "./weights.js";

const DEFAULT_CONTEXT_TOKENS = 8192;
const LOCALAI_PARAMS = { temperature: 0.9, top_p: 0.95, top_k: 40, repeat_last_n: 64, samplers: TEMPERATURE_LAST };

export interface FolderServices extends BuildingServices {
  folder: ModelsFolder;
  log: Logger;
  /** For a config that gives none. */
  contextTokens?: number;
}

interface Served {
  worker: WorkerSpec;
  recipe: Recipe;
}

function folderRecipe(config: ModelConfig, generator: RecipeModel, kind: ModelKind, usesGo: boolean): Recipe {
  return {
    generator,
    params: { ...defaultParams(false, generator.contextTokens), ...LOCALAI_PARAMS, ...config.params },
    given: Object.keys(config.params) as (keyof RecipeParams)[],
    local: { ...config.local, kind, formatter: usesGo ? config.goFormatter : undefined },
  };
}

/** Turns the folder's configs into models, each at its first use. */
export class FolderModels {
  private readonly known = new Map<string, { version: string; pending: Promise<Model>; model?: Model }>();
  private readonly closed = new AbortController();

  constructor(private readonly services: FolderServices) {}

  async names(): Promise<{ name: string; createdAt: number; kind?: ModelKind }[]> {
    return (await this.services.folder.listed()).map((entry) => ({
      name: entry.name,
      createdAt: entry.createdAt,
      kind: "config" in entry ? entry.config.kind : undefined,
    }));
  }

  /** The first call waits for any download and build. Those go on if its caller leaves. */
  async find(name: string, signal: AbortSignal): Promise<Model | undefined> {
    const entry = await this.services.folder.find(name);
    if (!entry) return undefined;
    const version = await this.versionOf(entry);
    let known = this.known.get(entry.name);
    // A download changes the version of the load that is making it.
    if (!known || (known.model && known.version !== version)) {
      const loading = (known = { version, pending: this.load(entry), model: undefined as Model | undefined });
      this.known.set(entry.name, loading);
      loading.pending.then(
        (model) => (loading.model = model),
        () => this.known.delete(entry.name),
      );
    }
    return unlessAborted(known.pending, signal);
  }

  /** The first that is able. To find out, it downloads or builds only a config that `isLikely`, and that after the others. */
  async first(
    isAble: (model: Model) => boolean,
    isLikely: (config: ModelConfig) => boolean,
    signal: AbortSignal,
  ): Promise<Model | undefined> {
    const [here, likely] = [[] as string[], [] as string[]];
    for (const entry of await this.services.folder.listed()) {
      if ("config" in entry && (await this.isHere(entry.config))) here.push(entry.name);
      else if ("config" in entry && isLikely(entry.config)) likely.push(entry.name);
    }
    for (const name of [...here, ...likely.slice(0, 1)]) {
      const model = await this.find(name, signal).catch(() => signal.throwIfAborted());
      if (model && isAble(model)) return model;
    }
    return undefined;
  }

  /** After a change to its files: throws what a request for it would, short of loading it. */
  async prove(name: string, signal: AbortSignal): Promise<void> {
    await this.services.folder.all(0);
    await this.find(name, signal);
  }

  /** Those that have been used, and are still in the folder. */
  async resolved(): Promise<Model[]> {
    const names = new Set(
      (await this.services.folder.all()).filter((entry) => "config" in entry).map(({ name }) => name),
    );
    for (const name of this.known.keys()) if (!names.has(name)) this.known.delete(name);
    return [...this.known.values()].flatMap(({ model }) => model ?? []);
  }

  async releaseUnused(): Promise<void> {
    const { db, folder } = this.services;
    const entries = await folder.all(0);
    // A typing error must not cost a download.
    if (
      entries.some(
        (entry) =>
          !entry.isLoose && ("isDisabled" in entry || ("failure" in entry && entry.failure.code === "invalid_config")),
      )
    ) {
      return;
    }
    await releaseOthers(
      db,
      folder.path,
      entries.flatMap((entry) => ("config" in entry ? [entry.config] : [])),
    );
  }

  close(): void {
    this.closed.abort();
  }

  private async isHere(config: ModelConfig): Promise<boolean> {
    const { db, folder } = this.services;
    if (config.sources) return wasBuilt(db, folder.path, config.sources);
    return !(await Promise.all(filesOf(config).map(fileSize))).includes(undefined);
  }

  private async versionOf({ config }: Usable): Promise<string> {
    return digestOf([config, await Promise.all(filesOf(config).map(versionOf))]);
  }

  private async inPlace(path: string): Promise<Loaded> {
    const { folder, hub } = this.services;
    const bytes = await fileSize(path);
    if (bytes === undefined) throw missingFile(path);
    await requireGguf(path, folder.path);
    const alone: Source = {
      kind: "folder",
      name: basename(path),
      folder: dirname(path),
      files: [{ name: basename(path), bytes, version: "" }],
    };
    const source = /-of-\d+\.gguf$/i.test(path) ? { ...(await resolveSource(path, hub)), name: alone.name } : alone;
    const { summary } = await planGguf(sourceReader(source, hub));
    return { path, version: `${path}@${await versionOf(path)}`, summary, quantization: summary.storedAs as string };
  }

  private async load(entry: Usable): Promise<Model> {
    const { folder, hub } = this.services;
    const { config } = entry;
    const { signal } = this.closed;
    for (const file of config.downloads) {
      if ((await fileSize(pathIn(folder.path, file.filename))) === undefined) {
        await fetchFile(file, { folder: folder.path, hub, signal });
      }
    }
    const { sources } = config;
    const built = sources && (await buildWeights(this.services, folder.path, sources, signal));
    const kind = built?.summary.kind === "transcriber" ? "transcriber" : config.kind;
    const own = kind ? await this.other(entry, kind, built?.path) : await this.onLlama(entry, built);
    const generator = { ...own.worker, isPinned: config.isPinned };
    const members = [{ name: entry.name, recipe: own.recipe, workers: { generator } }];
    return { name: entry.name, kind: "basic", createdAt: entry.createdAt, members };
  }

  private async other(entry: Usable, kind: ModelKind, builtPath?: string): Promise<Served> {
    const { config, name } = entry;
    const worker = await otherWorker(entry, builtPath ?? filesOf(config)[0]);
    const contextTokens = config.contextTokens ?? this.services.contextTokens ?? DEFAULT_CONTEXT_TOKENS;
    const usesGo = config.template === "go" || (config.template === "either" && worker.backend.kind === "grpc");
    const generator = {
      ...unknownWeights(worker.backend.kind),
      source: name,
      contextTokens,
      formatter: "auto" as const,
    };
    return { worker, recipe: folderRecipe(config, generator, kind, usesGo) };
  }

  private async onLlama(entry: Usable, built: Loaded | undefined): Promise<Served> {
    const { config } = entry;
    const weights = built ?? (await this.inPlace(filesOf(config)[0] as string));
    const recipe = this.recipeOf(entry, weights);
    const adapters = config.adapters.flatMap(({ weights: each, scale }) =>
      "path" in each ? [{ path: each.path, scale }] : [],
    );
    const { options, memoryBytes } = workerNeeds(
      recipe.generator,
      weights.summary.kind === "language" ? "language" : "reward",
    );
    const worker = {
      key: digestOf([
        weights.version,
        options,
        adapters,
        await Promise.all(adapters.map(({ path }) => versionOf(path))),
      ]),
      label: `${recipe.generator.source} (${weights.quantization})`,
      modelPath: weights.path,
      options: { ...options, adapters },
      memoryBytes,
    };
    return { worker, recipe };
  }

  private recipeOf({ config, name, file }: Usable, { summary, quantization, version, path }: Loaded): Recipe {
    const { kind, hasChatTemplate, architecture, parameters, kvBytesPerToken, stateBytes, shortRopeTokens } = summary;
    if (config.template === "own" && !hasChatTemplate && kind === "language") {
      throw new PaddockError(
        "invalid_config",
        `${file} sets use_tokenizer_template, and the weights of ${name} hold no template. Give template.chat.`,
      );
    }
    const wanted = config.contextTokens ?? this.services.contextTokens;
    if (config.contextTokens && config.contextTokens > summary.contextTokens) {
      const note = `${file}, for ${name}: context_size is ${wanted}, and the model was trained for ${summary.contextTokens}, which it gets.`;
      this.services.log.warn({ note }, "A config is not honoured in full");
    }
    const contextTokens = wanted
      ? Math.min(summary.contextTokens, wanted < 0 ? Infinity : wanted)
      : servedContextTokens(summary, "language", Math.min(DEFAULT_CONTEXT_TOKENS, shortRopeTokens ?? Infinity));
    const usesGo = config.template === "go" || !hasChatTemplate;
    const generator: RecipeModel = {
      ...{ architecture, parameters, kvBytesPerToken, stateBytes, shortRopeTokens, quantization, contextTokens },
      artifact: version,
      source: "source" in config.weights ? name : basename(path),
      weightBytes: expectedBytes(summary, quantization),
      formatter: hasChatTemplate ? "auto" : PYGMALION,
    };
    return folderRecipe(config, generator, kind, usesGo);
  }
}
