// `paddock serve`, for `npm start`. npm passes a signal only to the shell in between, which dies without passing it
// on, so the server is told to stop when that shell is gone.
const shell = process.ppid;
const watch = setInterval(() => {
  if (process.ppid === shell) return;
  clearInterval(watch);
  process.kill(process.pid, "SIGTERM");
}, 250).unref();
// A server that has had a signal of its own would take this one as its second, and cut its streams.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    clearInterval(watch);
    if (process.listenerCount(signal) === 0) process.kill(process.pid, signal);
  });
}

process.argv.splice(2, 0, "serve");
await import("../dist/cli/main.js");
