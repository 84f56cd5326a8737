import type { V1Job, V1Pod } from "@kubernetes/client-node";
import type { KubernetesApi } from "./api.js";
import { type InferenceService, LABELS } from "./manifests.js";

/** While something is waited for. */
export const POLL_MS = 500;

type Named = V1Job | V1Pod | InferenceService;
export const nameOf = ({ metadata }: Named): string => metadata?.name ?? "";
export const isDeleted = ({ metadata }: Named): boolean => Boolean(metadata?.deletionTimestamp);
export const isReady = ({ status }: V1Pod | InferenceService): boolean =>
  status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false;

/** The last list of one kind. Those who wait share each request, and a failed one leaves the list as it was. */
export class Listing<T> {
  items: T[] = [];
  private newest?: { startedAt: number; pending: Promise<T[]> };

  constructor(private readonly fetch: () => Promise<T[]>) {}

  /** From a request that began at most this long ago. */
  fresh(maxAgeMs: number = POLL_MS): Promise<T[]> {
    if (this.newest && performance.now() - this.newest.startedAt < maxAgeMs) return this.newest.pending;
    const newest = (this.newest = { startedAt: performance.now(), pending: this.fetch() });
    return newest.pending.then((items) => (this.items = items));
  }
}

/** This installation's objects. It polls, since a failed watch can look like a quiet one. */
export class View {
  readonly jobs: Listing<V1Job>;
  readonly services: Listing<InferenceService>;
  readonly pods: Listing<V1Pod>;

  constructor(api: KubernetesApi, instance: string) {
    const query = { labelSelector: `${LABELS.instance}=${instance}` };
    this.jobs = new Listing(() => api.list("jobs", query));
    this.services = new Listing(() => api.list("inferenceservices", query));
    this.pods = new Listing(() => api.list("pods", query));
  }

  /** Of a Job or a service, as last seen. */
  podsOf(name: string): V1Pod[] {
    return this.pods.items.filter(({ metadata }) => metadata?.labels?.[LABELS.owner] === name);
  }
}
