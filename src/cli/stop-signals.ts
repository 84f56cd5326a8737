/** npm passes on a Ctrl-C that the terminal has sent to this process too, so one signal can come twice. */
const ECHO_MS = 250;

/** Resolves at the first SIGINT or SIGTERM, with a signal that aborts after `graceMs` or at the second. */
export function awaitStop(graceMs: number): Promise<AbortSignal> {
  const patience = new AbortController();
  let [count, lastAt] = [0, -Infinity];
  return new Promise((resolve) => {
    function onSignal(): void {
      if (performance.now() - lastAt < ECHO_MS) return;
      lastAt = performance.now();
      // A third ends even a server that cannot close, as when its database does not answer.
      if (++count > 2) process.exit(1);
      if (count === 2) return patience.abort();
      setTimeout(() => patience.abort(), graceMs).unref();
      resolve(patience.signal);
    }
    process.on("SIGINT", onSignal).on("SIGTERM", onSignal);
  });
}
