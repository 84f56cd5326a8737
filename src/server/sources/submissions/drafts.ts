import pLimit from "p-limit";
import type { ModelSummary } from "../../../checkpoint/summary.js";
import { type Failure, PaddockError, toFailure } from "../../../errors/errors.js";
import type { HubAccess } from "../../../hub/repository.js";
import type { Accepted } from "../../../protocol/worker.js";
import type { Caller } from "../../accounts/caller.js";
import { sourceKey } from "../../tasks/artifacts.js";
import { both, type Recipe, workersOf } from "../../models/recipe.js";
import type { RunJob } from "../../runtime/runtime.js";
import { type Ask, planReply } from "../../chat/plan.js";
import { requireSourceAccess } from "./admission.js";
import { parseSubmission } from "./settings.js";
import { inspectSources, memoryFor, requireDisk, requireMemory, type SourceContext } from "./stages/sources.js";
import { type Inspected, recipeFromSettings } from "./stages/recipe-from-settings.js";
import type { StageServices } from "./stage.js";

/** Each is a process of about 150 MB. */
const CONCURRENT_JOBS = 2;
const MAX_WAITING = 16;
const MAX_REMEMBERED = 64;

export interface Inspection extends Inspected {
  memoryBytes?: number;
  /** Why the submission would fail. */
  problem?: Failure;
}

/** Answers questions about a submission that has not been made, from its headers and tokenizer alone. */
export class Drafts {
  private readonly jobs = pLimit(CONCURRENT_JOBS);
  /** A form asks again at every change. */
  private readonly summaries = new Map<string, ModelSummary>();

  constructor(private readonly services: StageServices) {}

  async inspect(body: Record<string, unknown>, caller: Caller, signal: AbortSignal): Promise<Inspection> {
    const { inspected, makeRecipe } = await this.read(body, caller, signal);
    const inspection: Inspection = { ...inspected };
    try {
      const recipe = makeRecipe();
      inspection.memoryBytes = memoryFor(this.services, recipe);
      requireMemory(this.services, recipe);
      await requireDisk(this.services, both(inspected));
    } catch (error) {
      inspection.problem = toFailure(error);
    }
    return inspection;
  }

  async preview(
    body: Record<string, unknown>,
    ask: Ask,
    caller: Caller,
    signal: AbortSignal,
  ): Promise<Accepted & { maxTokens: number }> {
    const { blobs } = this.services;
    const { inspected, access, makeRecipe } = await this.read(body, caller, signal);
    const recipe = makeRecipe();
    const { source } = inspected.generator;
    const { request, params } = planReply({ name: "", recipe, workers: workersOf(recipe, blobs) }, ask);
    const spec = {
      source,
      access,
      request,
      vocabularyPath: blobs.vocabularyPath(sourceKey(source)),
      contextTokens: recipe.generator.contextTokens,
    };
    return { ...(await this.runJob("preview", spec, { signal })), maxTokens: params.max_input_tokens as number };
  }

  private readonly runJob: RunJob = (kind, spec, options) => {
    if (this.jobs.pendingCount >= MAX_WAITING) {
      throw new PaddockError("overloaded", "Too many inspections are waiting. Try again shortly.");
    }
    return this.jobs(() => {
      options.signal?.throwIfAborted();
      return this.services.runtime.runJob(kind, spec, options);
    });
  };

  private async read(
    body: Record<string, unknown>,
    caller: Caller,
    signal: AbortSignal,
  ): Promise<{ inspected: Inspected; access: HubAccess; makeRecipe: () => Recipe }> {
    const { db, blobs, hub } = this.services;
    const { settings, hubToken } = parseSubmission(body);
    if (settings.url) throw new PaddockError("invalid_request", "A model at a URL has no files to inspect. Submit it.");
    const access = { ...hub, token: requireSourceAccess(caller, settings, hubToken) ?? hub.token };
    const context: SourceContext = {
      db,
      blobs,
      access,
      signal,
      summarize: async (source) => {
        const key = sourceKey(source);
        const summary = this.summaries.get(key) ?? (await this.runJob("inspect", { source, access }, { signal }));
        if (this.summaries.size >= MAX_REMEMBERED) this.summaries.clear();
        this.summaries.set(key, summary);
        return summary;
      },
    };
    const inspected = (await inspectSources(context, settings)) as Inspected;
    return { inspected, access, makeRecipe: () => recipeFromSettings(settings, inspected) };
  }
}
