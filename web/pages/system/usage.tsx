import type { ReactNode } from "react";
import { DialogButton } from "../../components/dialog.js";
import { Card } from "../../components/page.js";
import { Table } from "../../components/table.js";
import { api, call } from "../../lib/api.js";
import { date, NONE, whole } from "../../lib/format.js";
import { useResource } from "../../lib/hooks.js";

const REFRESH_MS = 2000;
const COUNTS = ["requests", "prompt_tokens", "cached_tokens", "completion_tokens"] as const;

const isInvite = ({ account }: { account: string }): boolean => account.startsWith("guest-");

export function Usage(): ReactNode {
  const rows = useResource(api.v1.usage, {}, REFRESH_MS).data?.data ?? [];
  const invites = rows.filter(isInvite);
  const lines = rows.filter((row) => !isInvite(row)).map((row) => ({ ...row, parts: [row] }));
  return (
    <Card title="Usage" note="Cached tokens are among the prompt's.">
      {rows.length === 0 ? (
        <p className="placeholder">Nothing has been computed for a caller yet.</p>
      ) : (
        <Table
          headings={["Account", "Key", "Requests", "Prompt tokens", "Cached tokens", "Completion tokens"]}
          rows={[...lines, { key_id: NONE, account: "All invites", parts: invites }]
            .filter(({ parts }) => parts.length > 0)
            .map(({ key_id, account, parts }) => [
              key_id,
              account,
              key_id,
              ...COUNTS.map((name) => whole(parts.reduce((sum, part) => sum + part[name], 0))),
            ])}
        />
      )}
    </Card>
  );
}

export function RunningRequests(): ReactNode {
  const { data, mutate } = useResource(api.v1.requests, {}, REFRESH_MS);
  // This page's own polls would flicker in and out.
  const requests = data?.data.filter(({ route }) => !route.startsWith("GET ")) ?? [];
  return (
    <Card title="Running requests">
      {requests.length === 0 ? (
        <p className="placeholder">None.</p>
      ) : (
        <Table
          headings={["Account", "Route", "Model", "Started", "Tokens", ""]}
          rows={requests.map(({ id, account, route, model, started_at, prompt_tokens, completion_tokens }) => [
            id,
            account,
            route,
            model ?? NONE,
            date(started_at),
            whole(prompt_tokens + completion_tokens),
            <DialogButton
              label="Stop"
              title={`Stop this request of ${account}?`}
              tone="danger"
              onConfirm={() => call(api.v1.requests[":id"].$delete, { param: { id } }).then(() => mutate())}
            >
              <p>Its caller is told that an admin cancelled it.</p>
            </DialogButton>,
          ])}
        />
      )}
    </Card>
  );
}
