import { type Browser, chromium } from "playwright-core";
import which from "which";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

/** The machine's own, since Playwright's download is not always to be had. `keepsPages` leaves the back-forward cache on. */
export function launchChromium(flags: string[] = [], { keepsPages = false } = {}): Promise<Browser> {
  const executablePath = process.env.CHROMIUM ?? NAMES.map((name) => which.sync(name, { nothrow: true })).find(Boolean);
  if (!executablePath) throw new Error("Chromium is not on the PATH. Install it, or set CHROMIUM to its program.");
  return chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", ...flags],
    ignoreDefaultArgs: keepsPages ? ["--disable-back-forward-cache"] : [],
  });
}
