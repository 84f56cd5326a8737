// Installs and builds whatever is missing or out of date, so that a fresh clone needs one command.
import { buildIfStale, changedAt, install } from "./checkout.js";

if (changedAt("node_modules/.package-lock.json") < changedAt("package-lock.json")) install();
buildIfStale();
