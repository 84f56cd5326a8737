import type { ReactNode } from "react";
import { SelectField } from "../../components/field.js";
import { Awaited, Empty, Page } from "../../components/page.js";
import { path, api } from "../../lib/api.js";
import { useResource } from "../../lib/hooks.js";
import { go, type Route } from "../../lib/route.js";
import { hasRole, useAccount } from "../../lib/session.js";
import { Chat } from "./chat.js";

export function ChatPage({ route }: { route: Route }): ReactNode {
  const { data, error } = useResource(api.v1.models, {}, 10_000);
  const maySubmit = hasRole(useAccount(), "developer");
  const namesFor = (task?: string): string[] =>
    data?.data.filter((each) => each.task === task).map(({ id }) => id) ?? [];
  const names = namesFor();
  const model = route.segments[1] ?? names[0];
  if (!data) {
    return (
      <Page title="Chat">
        <Awaited error={error} />
      </Page>
    );
  }
  if (model === undefined) {
    return (
      <Page title="Chat">
        <Empty title="No model is deployed">
          <p>Once one is, you can talk to it here and see exactly what it was sent.</p>
          {maySubmit && (
            <a className="button primary" href="#/submit">
              Submit a model
            </a>
          )}
        </Empty>
      </Page>
    );
  }
  return (
    <Page
      title="Chat"
      actions={
        <SelectField
          label="Model"
          value={model}
          onValue={(name) => go(path`#/chat/${name}`)}
          options={[...new Set([...names, model])]}
        />
      }
    >
      <Chat
        key={model}
        model={model}
        transcriber={namesFor("speech-to-text")[0]}
        voice={namesFor("text-to-speech")[0]}
      />
    </Page>
  );
}
