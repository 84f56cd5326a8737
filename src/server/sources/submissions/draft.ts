// What a submission's settings come to, from headers alone.
import prettyBytes from "pretty-bytes";
import { PaddockError } from "../../../errors/errors.js";
import type { UrlBackend } from "../../../protocol/backends.js";
import type { Models } from "../../models/models.js";
import { backendWeights, BEST_OF_WITH_REWARD, newRevision, revised, weightsOf } from "../../models/revise.js";
import {
  artifactsOf,
  type Revision,
  type RouterRevision,
  type SingleRevision,
  singlesOf,
} from "../../models/revision.js";
import { urlKeyName, workersOf } from "../../models/workers.js";
import type { WorkerSpec } from "../../runtime/runtime.js";
import { isBuilt, type WantedArtifact } from "../../tasks/artifacts.js";
import { type InspectServices, inspectSource } from "../../tasks/inspect.js";
import { type AnySettings, findSubmission, isBlend } from "./record.js";
import type { SubmissionSettings } from "./settings.js";

export interface DraftServices extends InspectServices {
  models: Models;
}

export interface Draft {
  /** What must be built. A blend, a URL and a submission with a parent have no weights of their own. */
  generator?: WantedArtifact;
  reward?: WantedArtifact;
  /** Throws if the settings do not suit the models. */
  revise: () => Revision;
  urlKeys: Record<string, string>;
}

/** Another model's revision, to build on. The copy goes on whatever becomes of that model. */
async function inherited(
  { db, blobs, models }: DraftServices,
  id: string,
  urlKeys: Draft["urlKeys"],
): Promise<SingleRevision> {
  const status = (await findSubmission(db, id))?.status;
  const member = (await models.get(id))?.members[0];
  const built = await Promise.all((member ? artifactsOf(member.revision) : []).map((key) => isBuilt(db, blobs, key)));
  const worker = member?.workers.generator;
  if (
    !member ||
    status === "failed" ||
    built.includes(false) ||
    (member.revision.weights.backend && status === "torndown")
  ) {
    const fate = status === "failed" || status === "torndown" ? `is ${status}` : "has lost its files";
    throw new PaddockError(
      "invalid_request",
      `${id} ${fate}, so nothing can be built on it. Submit it again, and use the new id.`,
    );
  }
  if (
    worker &&
    "backend" in worker &&
    worker.backend.kind === "url" &&
    worker.backend.key &&
    !worker.backend.keyVariable
  ) {
    urlKeys[urlKeyName(worker.backend)] = worker.backend.key;
  }
  return member.revision;
}

export function urlBackendIn({
  model_repo,
  url,
  url_model,
  url_timeout_seconds: seconds,
}: SubmissionSettings): UrlBackend {
  return {
    kind: "url",
    url: url as string,
    model: url_model ?? model_repo,
    timeoutMs: seconds ? 1000 * seconds : undefined,
  };
}

/** A reward model takes the model's type if it can, unless that is left to be measured. */
export async function draftOf(services: DraftServices, settings: AnySettings, signal: AbortSignal): Promise<Draft> {
  const own = isBlend(settings) || settings.url || settings.parent ? undefined : settings;
  const { reward_repo, reward_base_repo, reward_quantization, reward_formatter } = settings;
  const preferred = own?.quantization === "auto" ? undefined : own?.quantization;
  const [generator, rewardArtifact] = await Promise.all([
    own && inspectSource(services, own.model_repo, { base: own.base_repo, quantization: own.quantization, signal }),
    reward_repo
      ? inspectSource(services, reward_repo, {
          base: reward_base_repo,
          quantization: reward_quantization,
          preferred,
          signal,
        })
      : undefined,
  ]);
  const reward = rewardArtifact && { artifact: rewardArtifact, formatter: reward_formatter };
  const draft = { generator, reward: rewardArtifact, urlKeys: {} };

  if (isBlend(settings)) {
    const members: RouterRevision["members"] = [];
    for (const name of settings.submissions)
      members.push({ name, revision: await inherited(services, name, draft.urlKeys) });
    const samples = reward && { best_of: settings.num_samples ?? Math.max(BEST_OF_WITH_REWARD, members.length) };
    const overridden = ({ name, revision }: (typeof members)[number]): (typeof members)[number] => {
      const { generation_params, formatter } = settings.override?.[name] ?? {};
      return { name, revision: revised(revision, { params: { ...generation_params, ...samples }, formatter, reward }) };
    };
    return { ...draft, revise: () => ({ kind: reward ? "reward_blend" : "blend", members: members.map(overridden) }) };
  }
  const { parent, generation_params: params, formatter, lock_settings: isLocked } = settings;
  const base = parent
    ? await inherited(services, parent, draft.urlKeys)
    : generator
      ? newRevision(generator.summary.kind, weightsOf(generator))
      : newRevision("language", {
          ...backendWeights(settings.model_repo, urlBackendIn(settings)),
          architecture: "remote",
        });
  return { ...draft, revise: () => revised(base, { params, formatter, reward, isLocked }) };
}

/** Each member of a blend must fit, with its reward model. Returns the most that one needs. */
export function memoryFor(
  { blobs }: Pick<DraftServices, "blobs">,
  revision: Revision,
): { bytes: number; labels: string[] } {
  return singlesOf(revision)
    .map((single) => Object.values(workersOf(single, { blobs })).filter(Boolean) as WorkerSpec[])
    .map((workers) => ({
      bytes: workers.reduce((sum, each) => sum + each.memoryBytes, 0),
      labels: workers.map(({ label }) => label),
    }))
    .reduce((a, b) => (b.bytes > a.bytes ? b : a));
}

export function requireMemory({ bytes, labels }: ReturnType<typeof memoryFor>, capacityBytes: number): void {
  if (bytes <= capacityBytes) return;
  throw new PaddockError(
    "out_of_memory",
    `Serving ${labels.join(" with ")} needs ${prettyBytes(bytes)} of memory, and paddock may ` +
      `use ${prettyBytes(capacityBytes)} here. Choose a smaller quantization or model, or a larger machine.`,
  );
}
