import { type ReactNode, useId, useRef } from "react";
import { useAction } from "../lib/hooks.js";
import { Form } from "./field.js";
import { ErrorNote } from "./page.js";

interface DialogProps {
  /** The button that opens it. */
  label: string;
  title: string;
  confirm?: string;
  tone?: "primary" | "danger" | "quiet";
  onOpen?: () => void;
  /** The dialog closes when this succeeds, and shows its error when it does not. */
  onConfirm: () => Promise<unknown>;
  children: ReactNode;
}

export function DialogButton({
  label,
  title,
  confirm = label,
  tone,
  onOpen,
  onConfirm,
  children,
}: DialogProps): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  const action = useAction();
  const close = (): void => dialog.current?.close();
  return (
    <>
      <button
        type="button"
        className={tone}
        onClick={() => {
          onOpen?.();
          action.run(() => Promise.resolve());
          dialog.current?.showModal();
        }}
      >
        {label}
      </button>
      <dialog ref={dialog} aria-labelledby={id}>
        <Form className="stack" onSubmit={() => action.run(() => onConfirm().then(close))}>
          <h2 id={id}>{title}</h2>
          {children}
          <ErrorNote error={action.error} />
          <div className="buttons end">
            <button type="button" onClick={close}>
              Cancel
            </button>
            <button className={tone === "danger" ? "danger solid" : "primary"} aria-disabled={action.busy}>
              {action.busy && <span className="spinner" />}
              {confirm}
            </button>
          </div>
        </Form>
      </dialog>
    </>
  );
}
