import { get } from "node:http";
import { becomesFrozen, type Liveness, POD_LIVENESS } from "../../../protocol/liveness.js";

interface Watch {
  requests: number;
  frozen: AbortController;
  ended: AbortController;
}

/** Pings the pods that hold this server's requests. A frozen pod, or a lost node, closes no connection by itself. */
export class PodWatch {
  private readonly watches = new Map<string, Watch>();

  constructor(private readonly liveness: Liveness = POD_LIVENESS) {}

  /** `frozen` aborts if the pod stops answering. Call `release` once, when the request ends. */
  hold(origin: string): { frozen: AbortSignal; release: () => void } {
    const watch = this.watches.get(origin) ?? this.start(origin);
    watch.requests++;
    const release = (): void => {
      if (--watch.requests === 0) watch.ended.abort();
    };
    return { frozen: watch.frozen.signal, release };
  }

  private start(origin: string): Watch {
    const watch = { requests: 0, frozen: new AbortController(), ended: new AbortController() };
    this.watches.set(origin, watch);
    const { signal } = watch.ended;
    signal.addEventListener("abort", () => this.watches.delete(origin));
    let isPinging = false;
    const hasAnswered = (): boolean => {
      if (isPinging) return false;
      isPinging = true;
      // A refused connection is an answer too: the pod's requests then fail by themselves.
      get(origin, { agent: false, signal }, (response) => response.resume())
        .on("error", () => undefined)
        .on("close", () => (isPinging = false));
      return true;
    };
    void becomesFrozen(hasAnswered, this.liveness, signal).then((isFrozen) => {
      if (!isFrozen) return;
      watch.frozen.abort();
      watch.ended.abort();
    });
    return watch;
  }
}
