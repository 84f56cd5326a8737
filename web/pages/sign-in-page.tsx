import { type ReactNode, useState } from "react";
import { Form, TextField } from "../components/field.js";
import { Empty, Page } from "../components/page.js";
import type { ApiError } from "../lib/api.js";
import { isInvited, leaveInvite, secret, signIn, signOut } from "../lib/session.js";

export function SignInPage({ error }: { error: ApiError }): ReactNode {
  const [key, setKey] = useState("");
  const tried = secret.get();
  if (isInvited() || error.code !== "invalid_api_key") {
    return (
      <Page title="Welcome" narrow>
        <Empty title="This link does not work">
          <p role="alert">{error.message}</p>
          {tried && <button onClick={isInvited() ? leaveInvite : signOut}>Use a key instead</button>}
        </Empty>
      </Page>
    );
  }
  return (
    <Page title="Sign in" lead="This server needs a key. If you were invited to vote, open your link instead." narrow>
      <Form className="card stack" onSubmit={() => signIn(key.trim())}>
        <TextField
          label="Key"
          type="password"
          required
          autoFocus
          pattern="\s*[!-~]+\s*"
          hint="It is kept in this browser until you sign out."
          error={tried && error.message}
          value={key}
          onValue={setKey}
        />
        <div className="buttons">
          <button className="primary">Sign in</button>
        </div>
      </Form>
    </Page>
  );
}
