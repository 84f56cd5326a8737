import { type ReactNode, useState } from "react";
import { DialogButton } from "../../components/dialog.js";
import { SelectField, TextField, typedNumber } from "../../components/field.js";
import { Card, Status } from "../../components/page.js";
import { Table } from "../../components/table.js";
import { call, api } from "../../lib/api.js";
import { date, NONE } from "../../lib/format.js";
import { useResource } from "../../lib/hooks.js";
import { signInWithFirstKey } from "../../lib/session.js";
import type { KeyInfo } from "../../lib/types.js";
import { EditLimits, LimitFields, Limits, limitsIn, type TypedLimits } from "./limits.js";
import { Secret } from "./secret.js";

type NewKey = KeyInfo & { key: string };

const ROLES = [
  ["admin", "Admin: everything"],
  ["developer", "Developer: submits models"],
  ["user", "User: chats and votes"],
] as const;

export function Keys(): ReactNode {
  const { data, mutate } = useResource(api.v1.keys, {});
  const [form, setForm] = useState({ name: "", role: "user", quota: "" });
  const [limits, setLimits] = useState<TypedLimits>({});
  const [fresh, setFresh] = useState<NewKey>();
  const isFirst = data?.data.length === 0;
  const role = isFirst ? "admin" : form.role;
  async function create(): Promise<void> {
    const creating = call(api.v1.keys.$post, {
      json: {
        name: form.name,
        role,
        quota: role === "developer" ? typedNumber(form.quota) : undefined,
        ...limitsIn(limits),
      },
    });
    setFresh(await (isFirst ? signInWithFirstKey(creating) : creating));
    await mutate();
  }
  const button = (
    <DialogButton label="Create a key" title="Create a key" confirm="Create" onConfirm={create}>
      {isFirst && (
        <p className="note warn">
          The first key is an admin's. From then on every request needs a key, and this browser signs in with that one.
        </p>
      )}
      <TextField
        label="Name"
        required
        hint="Keys with one name are one account."
        value={form.name}
        onValue={(name) => setForm({ ...form, name })}
      />
      {!isFirst && (
        <SelectField
          label="Role"
          value={role}
          onValue={(value) => setForm({ ...form, role: value })}
          options={[...ROLES]}
        />
      )}
      {role === "developer" && (
        <TextField
          label="Most active submissions"
          inputMode="numeric"
          placeholder="8"
          value={form.quota}
          onValue={(quota) => setForm({ ...form, quota })}
        />
      )}
      {!isFirst && <LimitFields value={limits} onValue={setLimits} />}
    </DialogButton>
  );
  return (
    <Card title="Keys" note="Only their hashes are stored." actions={button}>
      {fresh && !data?.data.find(({ id }) => id === fresh.id)?.revoked_at && (
        <>
          <p role="status" className="note good">
            This is the key for {fresh.name}. Save it: it is shown only now.
          </p>
          <Secret label="The new key" value={fresh.key} />
        </>
      )}
      {isFirst ? (
        <p className="placeholder">There are none, so every caller on this machine is an admin.</p>
      ) : (
        <Table
          headings={["Name", "Id", "Role", "Quota", "Limits", "Created", ""]}
          rows={(data?.data ?? []).map((key) => [
            key.id,
            key.name,
            key.id,
            key.role,
            key.quota ?? NONE,
            <Limits limits={key} />,
            date(key.created_at),
            key.revoked_at ? (
              <Status status="revoked" />
            ) : (
              <>
                <EditLimits info={key} onSaved={mutate} />{" "}
                <DialogButton
                  label="Revoke"
                  title={`Revoke this key of ${key.name}?`}
                  tone="danger"
                  onConfirm={() => call(api.v1.keys[":id"].$delete, { param: { id: key.id } }).then(() => mutate())}
                >
                  <p>Its running requests are stopped, and new ones are refused.</p>
                </DialogButton>
              </>
            ),
          ])}
        />
      )}
    </Card>
  );
}
