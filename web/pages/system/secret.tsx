import { type ReactNode, useState } from "react";
import { encode } from "uqr";

export function Secret({ label, value }: { label: string; value: string }): ReactNode {
  const [copied, setCopied] = useState(false);
  return (
    <div className="secret">
      <input className="code" readOnly aria-label={label} value={value} onFocus={(event) => event.target.select()} />
      {/* Browsers offer the clipboard only on HTTPS and loopback. */}
      {isSecureContext && (
        <button onClick={() => void navigator.clipboard.writeText(value).then(() => setCopied(true))}>
          {copied ? "Copied" : "Copy"}
        </button>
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
