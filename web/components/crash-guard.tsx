import { Component, type ReactNode } from "react";
import { Empty, Page } from "./page.js";

/** Without it, a fault in one page blanks the whole console. */
export class CrashGuard extends Component<{ children: ReactNode }, { error?: Error }> {
  override state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error): { error: Error } {
    return { error };
  }

  override render(): ReactNode {
    const { error } = this.state;
    if (!error) return this.props.children;
    return (
      <Page title="This page broke">
        <Empty title="Nothing that you saved is lost">
          <p role="alert">{error.message}</p>
          <button className="primary" onClick={() => location.reload()}>
            Reload
          </button>
        </Empty>
      </Page>
    );
  }
}
