import { randomUUID } from "node:crypto";

/** Whom a request to a worker is for. */
export interface Scope {
  /** A worker shares its sequences, its cells, its steps and its queue among accounts. */
  account: string;
  /** Cached state serves only requests with the same salt. No two accounts have one in common, and none can be guessed. */
  salt: string;
  /** The client's request that this is part of. An account's share is divided among those. */
  call: string;
  /** The server has no other account with a key, so a back end's cache may be used even if it takes no salt. */
  isSole?: boolean;
  /** No other account has a key, so no place in a back end's queue needs to be kept free. */
  isOnlyAccount?: boolean;
}

const OWN_SALT = randomUUID();

/** For paddock's own work, such as checks, evaluations and prepared battles. No account has an empty name. */
export const ownScope = (): Scope => ({ account: "", salt: OWN_SALT, call: randomUUID() });
