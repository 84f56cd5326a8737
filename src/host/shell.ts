// Commands that are printed for the user to paste. On Windows they are written for PowerShell.

export interface Shell {
  quote: (text: string) => string;
  variable: (name: string) => string;
  assign: (name: string, value: string) => string;
  /** Posts JSON. `authorization` is the header's value, in which variables are expanded. */
  post: (url: string, json: string, authorization?: string) => string[];
}

const isPlain = (text: string): boolean => /^\w[\w./:@-]*$|^\/[\w./:@-]*$/.test(text);

export const POSIX_SHELL: Shell = {
  quote: (text) => (isPlain(text) ? text : `'${text.replaceAll("'", String.raw`'\''`)}'`),
  variable: (name) => `$${name}`,
  assign: (name, value) => `export ${name}=${POSIX_SHELL.quote(value)}`,
  post: (url, json, authorization) => [
    `curl ${POSIX_SHELL.quote(url)} \\`,
    ...(authorization ? [`  -H "Authorization: ${authorization}" \\`] : []),
    "  -H 'Content-Type: application/json' \\",
    `  -d ${POSIX_SHELL.quote(json)}`,
  ],
};

/** PowerShell takes the typographic quotes for the plain one. */
const literal = (text: string): string => `'${text.replace(/['‘’‚‛]/g, "$&$&")}'`;

export const POWERSHELL: Shell = {
  quote: (text) => (isPlain(text) ? text : literal(text)),
  variable: (name) => `$env:${name}`,
  assign: (name, value) => `$env:${name} = ${literal(value)}`,
  // Not curl, since version 5 strips the quotes in a program's arguments.
  post: (url, json, authorization) => [
    `Invoke-RestMethod ${literal(url)} -Method Post \``,
    ...(authorization ? [`  -Headers @{ Authorization = "${authorization}" } \``] : []),
    "  -ContentType 'application/json; charset=utf-8' `",
    `  -Body ${literal(json)} | ConvertTo-Json -Depth 8`,
  ],
};

export const shell = process.platform === "win32" ? POWERSHELL : POSIX_SHELL;
