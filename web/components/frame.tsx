import type { ReactNode } from "react";
import { isConnected } from "../lib/api.js";
import { type Account, hidesKey, leaveInvite, secret, signOut } from "../lib/session.js";
import { useStore } from "../lib/store.js";
import logo from "../logo.svg";

export interface NavItem {
  label: string;
  href: string;
  isCurrent: boolean;
}

export function Frame({
  items = [],
  account,
  children,
}: {
  items?: NavItem[];
  account?: Account;
  children: ReactNode;
}): ReactNode {
  const connected = useStore(isConnected);
  const hasKey = useStore(secret) !== undefined;
  return (
    <>
      <button className="skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip to the page
      </button>
      <header className="top">
        <div className="top-row">
          <a className="brand" href="#/">
            <img src={logo} alt="" width={26} height={26} />
            paddock
          </a>
          {items.length > 0 && (
            <nav aria-label="Pages">
              {items.map(({ label, href, isCurrent }) => (
                <a key={href} href={href} aria-current={isCurrent ? "page" : undefined}>
                  {label}
                </a>
              ))}
            </nav>
          )}
          {account && hasKey && (
            <div className="who">
              <span className="muted clip">{account.role === "guest" ? "Guest" : account.name}</span>
              {hidesKey() && (
                <button className="quiet" onClick={leaveInvite}>
                  Leave the invite
                </button>
              )}
              <button className="quiet" onClick={signOut}>
                Sign out
              </button>
            </div>
          )}
        </div>
      </header>
      <div role="alert" className="banner">
        {!connected && <p>The connection to paddock is lost. Trying again…</p>}
      </div>
      <main tabIndex={-1}>{children}</main>
    </>
  );
}
