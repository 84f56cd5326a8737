import type { ReactNode } from "react";
import { encode } from "uqr";
import { Store, useStore } from "../../lib/store.js";

/** The last attempt to copy, for as long as nothing else can have been copied since. */
const lastCopy = new Store<{ value: string; state: "writing" | "copied" | "failed" } | undefined>(undefined);
for (const event of ["copy", "cut", "blur"]) addEventListener(event, () => lastCopy.set(undefined));

async function copy(value: string): Promise<void> {
  const attempt = { value, state: "writing" as const };
  lastCopy.set(attempt);
  const state = await navigator.clipboard.writeText(value).then(
    () => "copied" as const,
    () => "failed" as const,
  );
  if (state === "failed" || lastCopy.get() === attempt) lastCopy.set({ value, state });
}

export function Secret({ label, value }: { label: string; value: string }): ReactNode {
  const last = useStore(lastCopy);
  const state = last?.value === value ? last.state : undefined;
  return (
    <div className="secret">
      <input className="code" readOnly aria-label={label} value={value} onFocus={(event) => event.target.select()} />
      {/* Browsers offer the clipboard only on HTTPS and loopback. */}
      {isSecureContext && <button onClick={() => void copy(value)}>{state === "copied" ? "Copied" : "Copy"}</button>}
      {state === "failed" && (
        <p role="alert" className="note bad">
          Not copied: the browser refused. Select the text, and copy it yourself.
        </p>
      )}
    </div>
  );
}

export function QrCode({ label, text }: { label: string; text: string }): ReactNode {
  const { data, size } = encode(text, { border: 3 });
  const squares = data.flatMap((row, y) => row.map((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : "")));
  return (
    <svg className="qr" viewBox={`0 0 ${size} ${size}`} role="img" aria-label={label}>
      <path d={squares.join("")} />
    </svg>
  );
}
