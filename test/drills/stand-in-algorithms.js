// A stand-in for a server whose costs are known. /NAME/SIZE runs one of these, on a thread as a worker's engine does.
import { once } from "node:events";
import { createServer } from "node:http";
import { isMainThread, parentPort, Worker } from "node:worker_threads";

const ALGORITHMS = {
  set: (items) => new Set(items.map(String)),
  sort: (items) => items.sort((a, b) => a - b),
  loop: (items) => items.filter((item) => items.some((other) => other > item + 1)),
  search: (items) => items.filter((item, index) => items.indexOf(item) === index),
  copy: (items) => items.reduce((all, item) => all.concat(item), []),
  pattern: (items) => /a+b/.test("a".repeat(items.length * 10)),
};

if (isMainThread) {
  const thread = new Worker(new URL(import.meta.url));
  const server = createServer((request, response) => {
    thread.postMessage(request.url);
    thread.once("message", () => response.end("{}"));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  console.log(`listening on http://127.0.0.1:${server.address().port},`);
} else {
  parentPort.on("message", (path) => {
    const [, name, size] = path.split("/");
    ALGORITHMS[name](Array.from({ length: Number(size) }, (_, index) => Math.sin(index)));
    parentPort.postMessage("done");
  });
}
