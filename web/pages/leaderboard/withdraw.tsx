import type { ReactNode } from "react";
import { mutate } from "swr";
import { DialogButton } from "../../components/dialog.js";
import { api, call } from "../../lib/api.js";

export function WithdrawButton({ id }: { id: string }): ReactNode {
  async function withdraw(): Promise<void> {
    await call(api.v1.arena.contestants[":name{.+}"].$delete, { param: { name: id } });
    await mutate(api.v1.arena.leaderboard.$path());
  }
  return (
    <DialogButton label="Withdraw" title={`Withdraw ${id}?`} tone="quiet" onConfirm={withdraw}>
      <p>It leaves the battles. Its votes stay, and it still answers apps. Name it in a comparison to bring it back.</p>
    </DialogButton>
  );
}
