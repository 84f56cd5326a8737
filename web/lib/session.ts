import { createContext, use } from "react";
import { Store } from "./store.js";
import type { Role } from "./types.js";

/** An invite is kept beside a key, so that an admin who tries a link is not signed out by it. */
const SLOTS = ["paddock.invite", "paddock.key"] as const;
const ROLES: Role[] = ["anonymous", "guest", "user", "developer", "admin"];

const saved = (): string | undefined => SLOTS.map((slot) => localStorage.getItem(slot)).find(Boolean) ?? undefined;

export const secret = new Store(saved());

export function signIn(given: string): void {
  const [invite, key] = SLOTS;
  localStorage.removeItem(invite);
  localStorage.setItem(given.startsWith("invite_") ? invite : key, given);
  secret.set(saved());
}

export function signOut(): void {
  localStorage.removeItem(SLOTS.find((slot) => localStorage.getItem(slot)) ?? "");
  sessionStorage.clear();
  secret.set(saved());
}

export interface Account {
  name: string;
  role: Role;
}

export const AccountContext = createContext<Account>({ name: "", role: "anonymous" });
export const useAccount = (): Account => use(AccountContext);
export const hasRole = ({ role }: Account, least: Role): boolean => ROLES.indexOf(role) >= ROLES.indexOf(least);
