import { type ReactNode, useState } from "react";
import { DialogButton } from "../../components/dialog.js";
import { AreaField } from "../../components/field.js";
import { ApiError } from "../../lib/api.js";
import { readPasted } from "./pasted-settings.js";

export function PasteButton({
  paramNames,
  onPaste,
}: {
  paramNames: string[];
  onPaste: (settings: Record<string, unknown>, ignored: string[]) => void;
}): ReactNode {
  const [text, setText] = useState("");
  function apply(): Promise<void> {
    try {
      const { settings, ignored } = readPasted(text, paramNames);
      return Promise.resolve(onPaste(settings, ignored));
    } catch (error) {
      return Promise.reject(new ApiError("invalid_request", (error as Error).message));
    }
  }
  return (
    <DialogButton
      label="Paste settings"
      title="Paste settings"
      confirm="Fill in the form"
      onOpen={() => setText("")}
      onConfirm={apply}
    >
      <AreaField
        label="Settings"
        className="code"
        rows={10}
        required
        hint="JSON, a Python dict, or the lines of a Chaiverse page."
        placeholder="generation_params: {'temperature': 0.9, 'best_of': 4}"
        value={text}
        onValue={setText}
      />
    </DialogButton>
  );
}
