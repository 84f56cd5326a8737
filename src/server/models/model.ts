import type { ModelKind } from "../../checkpoint/summary.js";
import type { WorkerSpec } from "../runtime/runtime.js";
import type { Revision, SingleRevision } from "./revision.js";
import { type Hosting, type RevisionWorkers, workersOf } from "./workers.js";

export interface Member {
  name: string;
  revision: SingleRevision;
  workers: RevisionWorkers;
}

/** A name together with a revision. Votes, feedback and an endpoint's arms belong to its id. */
export interface Model {
  id: string;
  /** What its replies call it. It differs from the id only for a model of the folder that was called by its name. */
  name: string;
  revision: Revision;
  /** Any model but a blend is its own only member. */
  members: [Member, ...Member[]];
  createdAt: number;
  /** When an app last called it, give or take a minute. */
  calledAt?: number;
}

export function modelOf(
  { id, name = id, ...record }: Omit<Model, "members" | "name"> & { name?: string },
  hosting: Hosting,
): Model {
  const { revision } = record;
  const members = "members" in revision ? revision.members : [{ name, revision }];
  const hosted = members.map((member) => ({ ...member, workers: workersOf(member.revision, hosting) }));
  return { ...record, id, name, members: hosted as Model["members"] };
}

export function workersUsedBy({ members }: Pick<Model, "members">): WorkerSpec[] {
  const all = members.flatMap(({ workers: { generator, reward } }) => (reward ? [generator, reward] : generator));
  return [...new Map(all.map((worker) => [worker.key, worker])).values()];
}

export const kindOf = ({ members }: Model): ModelKind => members[0].revision.kind;

/** Such a back end does whatever it has a method for, whatever its kind. */
export const isOnGrpc = ({ revision }: Member): boolean => revision.weights.backend?.kind === "grpc";

/** Whether a reply of its may wait on a program that is not paddock's. */
export const isElsewhere = ({ members }: Model): boolean => members.some(({ revision }) => revision.weights.backend);
