// Preloaded into every thread of every process under test. It reports its work through a socket of its own.
const { Session } = require("node:inspector");
const { createServer } = require("node:net");
const { join } = require("node:path");
const { isMainThread, threadId } = require("node:worker_threads");

const SAMPLING = {
  samplingInterval: 16_384,
  includeObjectsCollectedByMajorGC: true,
  includeObjectsCollectedByMinorGC: true,
};

const session = new Session();
session.connect();

/** A session in the same thread answers at once. */
function post(method, params) {
  let answer;
  session.post(method, params, (error, result) => (answer = { error, result }));
  if (answer.error) throw answer.error;
  return answer.result;
}

// These run no JavaScript and allocate nothing, and a search inside a loop is the commonest square.
let searched = 0;
for (const { prototype } of [Array, String]) {
  const { indexOf, includes } = prototype;
  prototype.indexOf = function (item, from) {
    const at = indexOf.call(this, item, from);
    searched += Math.max(0, (at < 0 ? this.length : at) - (from > 0 ? from : 0));
    return at;
  };
  prototype.includes = function (item, from) {
    prototype.indexOf.call(this, item, from);
    return includes.call(this, item, from);
  };
}

const sum = (items, count) => items.reduce((total, item) => total + count(item), 0);
const bytesUnder = ({ selfSize, children }) => selfSize + sum(children, bytesUnder);

function takeCounts() {
  const counts = { searched, bytes: bytesUnder(post("HeapProfiler.stopSampling").profile.head) };
  const scripts = post("Profiler.takePreciseCoverage").result.filter(({ url }) => !url.endsWith("work-meter.cjs"));
  counts.blocks = sum(scripts, ({ functions }) => sum(functions, ({ ranges }) => sum(ranges, ({ count }) => count)));
  post("HeapProfiler.startSampling", SAMPLING);
  searched = 0;
  return counts;
}

/** The whole process's, so only its main thread reports it. */
function readClock() {
  const { user, system } = process.cpuUsage();
  return { ms: isMainThread ? (user + system) / 1000 : 0 };
}

post("Profiler.enable");
post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
post("HeapProfiler.startSampling", SAMPLING);
createServer((socket) =>
  socket.once("data", (what) => socket.end(JSON.stringify(String(what) === "clock" ? readClock() : takeCounts()))),
)
  .listen(join(process.env.WORK_METERS, `${process.pid}-${threadId}`))
  .unref();
