import { type ReactNode, useEffect } from "react";
import { SWRConfig } from "swr";
import { CrashGuard } from "./components/crash-guard.js";
import { Frame, type NavItem } from "./components/frame.js";
import { Empty, Loading, Page } from "./components/page.js";
import { useResource } from "./lib/hooks.js";
import { go, type Route, useRoute } from "./lib/route.js";
import { type Account, AccountContext, hasRole, secret, signIn } from "./lib/session.js";
import { useStore } from "./lib/store.js";
import type { Role } from "./lib/types.js";
import { ArenaPage } from "./pages/arena/arena-page.js";
import { ChatPage } from "./pages/chat/chat-page.js";
import { EndpointsPage } from "./pages/endpoints/endpoints-page.js";
import { LeaderboardPage } from "./pages/leaderboard/leaderboard-page.js";
import { SignInPage } from "./pages/sign-in-page.js";
import { SubmissionPage } from "./pages/submission/submission-page.js";
import { SubmitPage } from "./pages/submit/submit-page.js";
import { SystemPage } from "./pages/system/system-page.js";
import { api } from "./lib/api.js";

/** It also notices a lost connection, and a key or invite that has ended. */
const HEARTBEAT_MS = 4000;

/** By the first segment of the route. Those with a label are in the navigation. */
const PAGES = new Map<string, { label?: string; role: Role; Content: (props: { route: Route }) => ReactNode }>([
  ["", { label: "Leaderboard", role: "guest", Content: LeaderboardPage }],
  ["arena", { label: "Arena", role: "guest", Content: ArenaPage }],
  ["chat", { label: "Chat", role: "user", Content: ChatPage }],
  ["submit", { label: "Submit", role: "developer", Content: SubmitPage }],
  ["submissions", { role: "user", Content: SubmissionPage }],
  ["endpoints", { label: "Endpoints", role: "developer", Content: EndpointsPage }],
  ["system", { label: "System", role: "admin", Content: SystemPage }],
]);

function Routed({ route, account }: { route: Route; account: Account }): ReactNode {
  const page = PAGES.get(route.segments[0] ?? "");
  if (page && hasRole(account, page.role)) return <page.Content route={route} />;
  return (
    <Page title={page ? "Not for this key" : "No such page"}>
      <Empty title={page ? `This page takes the ${page.role} role` : "Nothing lives at this address"}>
        <a href="#/">Go to the leaderboard</a>
      </Empty>
    </Page>
  );
}

function Signed({ route }: { route: Route }): ReactNode {
  const { data: account, error } = useResource(api.v1.account, {}, HEARTBEAT_MS);
  if (error && error.code !== "unreachable") {
    return (
      <Frame>
        <SignInPage error={error} />
      </Frame>
    );
  }
  if (!account) {
    return (
      <Frame>
        <Loading />
      </Frame>
    );
  }
  const items = [...PAGES].flatMap(([name, { label, role }]): NavItem[] =>
    label && hasRole(account, role)
      ? [{ label, href: `#/${name}`, isCurrent: name === (route.segments[0] ?? "") }]
      : [],
  );
  return (
    <AccountContext value={account}>
      <Frame items={items} account={account}>
        <CrashGuard key={route.segments[0]}>
          <Routed route={route} account={account} />
        </CrashGuard>
      </Frame>
    </AccountContext>
  );
}

export function App(): ReactNode {
  const route = useRoute();
  const key = useStore(secret);
  const invite = route.segments[0] === "invite" ? route.segments[1]?.match(/^\w+/)?.[0] : undefined;
  useEffect(() => {
    if (invite === undefined) return;
    signIn(invite);
    go("#/arena", { replace: true });
  }, [invite]);
  if (invite !== undefined) return null;
  // A cache for each key, so that no one sees what the last one loaded.
  return (
    <SWRConfig key={key} value={{ provider: () => new Map() }}>
      <Signed route={route} />
    </SWRConfig>
  );
}
