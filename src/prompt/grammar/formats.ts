// Each pattern allows only strings of its format, though not the rarer spellings.
const LEAP_YEAR = String.raw`(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)`;
const MONTH_AND_DAY = String.raw`((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`;
const DATE = String.raw`(\d{4}-${MONTH_AND_DAY}|${LEAP_YEAR}-02-29)`;
const HOUR = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const TIME = String.raw`${HOUR}:[0-5]\d(\.\d{1,6})?(Z|[+-]${HOUR})`;
const OCTET = String.raw`(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`;
const LABEL = String.raw`[a-z\d]{1,24}(-[a-z\d]{1,16}){0,2}`;
const DOMAIN = String.raw`(${LABEL}\.){1,3}[a-z]{2,12}`;
const URL = String.raw`https?://${DOMAIN}(:\d{2,5})?(/[\w.~+:@-]{0,100}){0,12}(\?[\w.~=&+-]{1,200})?(#[\w-]{1,60})?`;

export const FORMATS: ReadonlyMap<string, string> = new Map([
  ["date", DATE],
  ["time", TIME],
  ["date-time", `${DATE}T${TIME}`],
  [
    "duration",
    String.raw`P(\d{1,4}[YMW]|\d{1,4}D|(\d{1,4}D)?T(\d{1,4}H(\d{1,4}M(\d{1,4}S)?)?|\d{1,4}M(\d{1,4}S)?|\d{1,4}S))`,
  ],
  ["uuid", String.raw`[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}`],
  ["email", String.raw`[\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@${DOMAIN}`],
  ["hostname", `${DOMAIN}|localhost`],
  ["ipv4", String.raw`${OCTET}(\.${OCTET}){3}`],
  ["ipv6", String.raw`[\da-f]{1,4}(:[\da-f]{1,4}){7}`],
  ["uri", URL],
  ["uri-reference", URL],
]);

/** These say nothing about a string's content. */
export const FREE_FORMATS: ReadonlySet<string> = new Set(["password", "binary", "path", "file-path", "directory-path"]);
