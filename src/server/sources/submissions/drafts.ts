import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { ModelSummary } from "../../../checkpoint/summary.js";
import { type Failure, PaddockError, toFailure } from "../../../errors/errors.js";
import type { HubAccess } from "../../../hub/repository.js";
import type { InspectSpec } from "../../../protocol/job.js";
import type { GenerationParams } from "../../../protocol/parameters.js";
import type { Accepted } from "../../../protocol/worker.js";
import type { Caller } from "../../accounts/caller.js";
import { planReply } from "../../chat/plan.js";
import type { ReplyRequest } from "../../chat/request.js";
import type { SingleRevision } from "../../models/revision.js";
import { workersOf } from "../../models/workers.js";
import type { JobOptions, RunJob, Runtime } from "../../runtime/runtime.js";
import { sourceKey, type WantedArtifact } from "../../tasks/artifacts.js";
import { requireDisk } from "../../tasks/inspect.js";
import { requireSourceAccess } from "./admission.js";
import { type Draft, draftOf, type DraftServices, memoryFor, requireMemory } from "./draft.js";
import { parseSubmission } from "./settings.js";

/** Each is a process of about 150 MB. */
const CONCURRENT_JOBS = 2;
const MAX_WAITING = 16;
const MAX_REMEMBERED = 64;

export interface Inspection {
  generator: WantedArtifact;
  reward?: WantedArtifact;
  /** As they would apply. */
  params?: GenerationParams;
  memoryBytes?: number;
  /** Why the submission would fail. */
  problem?: Failure;
}

/** Answers questions about a submission that has not been made, from its headers and tokenizer alone. */
export class Drafts {
  private readonly jobs = pLimit(CONCURRENT_JOBS);
  /** A form asks again at every change. */
  private readonly summaries = new LRUCache<string, ModelSummary>({ max: MAX_REMEMBERED });

  constructor(private readonly services: DraftServices & { runtime: Runtime }) {}

  async inspect(body: Record<string, unknown>, caller: Caller, signal: AbortSignal): Promise<Inspection> {
    const { generator, reward, revise } = await this.read(body, caller, signal);
    const inspection: Inspection = { generator, reward };
    try {
      const revision = revise() as SingleRevision;
      const memory = memoryFor(this.services, revision);
      [inspection.params, inspection.memoryBytes] = [revision.params, memory.bytes];
      requireMemory(memory, this.services.runtime.capacityBytes);
      await requireDisk(this.services, reward ? [generator, reward] : [generator]);
    } catch (error) {
      inspection.problem = toFailure(error);
    }
    return inspection;
  }

  async preview(
    body: Record<string, unknown>,
    request: ReplyRequest,
    caller: Caller,
    signal: AbortSignal,
  ): Promise<Accepted> {
    const { blobs } = this.services;
    const {
      generator: { source },
      access,
      revise,
    } = await this.read(body, caller, signal);
    const revision = revise() as SingleRevision;
    const { generation } = planReply({ name: "", revision, workers: workersOf(revision, { blobs }) }, request);
    const [vocabularyPath, { contextTokens }] = [blobs.vocabularyPath(sourceKey(source)), revision.weights];
    return this.runJob("preview", { source, access, request: generation, vocabularyPath, contextTokens }, { signal });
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
  ): Promise<Draft & { generator: WantedArtifact; access: HubAccess }> {
    const { hub } = this.services;
    const { settings, hubToken } = parseSubmission(body);
    if (settings.url || settings.parent) {
      throw new PaddockError(
        "invalid_request",
        "A model at a URL, or with a parent, has no files to inspect. Submit it.",
      );
    }
    const access = { ...hub, token: requireSourceAccess(caller, settings, hubToken) ?? hub.token };
    const runJob = (async (kind: "inspect", spec: InspectSpec, options: JobOptions) => {
      const key = sourceKey(spec.source);
      if (!this.summaries.has(key)) this.summaries.set(key, await this.runJob(kind, spec, options));
      return this.summaries.get(key);
    }) as RunJob;
    const draft = await draftOf({ ...this.services, hub: access, runtime: { runJob } }, settings, signal);
    return { ...draft, generator: draft.generator as WantedArtifact, access };
  }
}
