import type { ReactNode } from "react";
import { leftOut } from "../../src/prompt/left-out.js";
import type { TruncationInfo } from "../lib/types.js";

/** Line ends are drawn by the style sheet, so that what is copied is the prompt itself. */
export function PromptText({ label, text }: { label: string; text: string }): ReactNode {
  const lines = text.split("\n");
  return (
    <pre className="prompt" tabIndex={0} role="group" aria-label={label}>
      {lines.map((line, index) => (
        <span key={index}>
          {line}
          {index < lines.length - 1 && (
            <>
              <span className="line-end" aria-hidden="true" />
              {"\n"}
            </>
          )}
        </span>
      ))}
    </pre>
  );
}

export function Truncated({ truncation }: { truncation: TruncationInfo | undefined }): ReactNode {
  if (!truncation) return <p className="muted small">Nothing was truncated.</p>;
  return <p className="note warn">Left out to fit: {leftOut(truncation)}.</p>;
}
