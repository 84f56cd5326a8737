import { networkInterfaces } from "node:os";
import { invalid } from "../../errors/errors.js";
import { isLoopback } from "./access.js";
import type { Address } from "./listen.js";

export function parsePublicUrl(text: string): string {
  if (/^https?:\/\/[^?#]+$/i.test(text) && URL.canParse(text)) return text.replace(/\/+$/, "");
  throw invalid(`The public URL "${text}" is not a web address. Write it like https://arena.example.org.`);
}

/** Where other people reach the server: as the admin did, unless that was loopback and it also listens on the network. */
export function guessPublicUrl({ host }: Address, called: URL): string {
  const url = new URL(called.origin);
  if (isLoopback(url.hostname) && ["", "0.0.0.0", "::"].includes(host)) {
    const lan = Object.values(networkInterfaces())
      .flat()
      .find((each) => each?.family === "IPv4" && !each.internal);
    url.hostname = lan?.address ?? url.hostname;
  }
  return url.origin;
}
