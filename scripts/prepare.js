// Runs after `npm install` in a checkout, before `npm pack`, and twice in npm's own clone of a git URL.
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { buildIfStale, install } from "./checkout.js";

const isNpmsClone = /[\\/]_cacache[\\/]tmp[\\/]git-clone[^\\/]*$/.test(process.cwd());

/**
 * For `npm install -g GIT_URL`, npm passes -g on to the install that it runs in its clone. That one installs no
 * dependencies, and puts a link to the clone where the package is about to be unpacked. Then the clone is deleted.
 *
 * The link would also replace the dependencies that npm is unpacking there meanwhile. So package.json bundles one small
 * dependency, which makes npm unpack paddock before all else.
 */
function undoGlobalLink() {
  const { npm_config_global_prefix: prefix, npm_package_name: name } = process.env;
  if (!prefix) return;
  const place = join(prefix, process.platform === "win32" ? "" : "lib", "node_modules", name);
  if (!existsSync(place) || realpathSync(place) !== realpathSync(".")) return;
  unlinkSync(place);
  mkdirSync(place);
}

// The build needs nothing native, and that clone does nothing else.
if (!existsSync("node_modules/vite")) install(isNpmsClone ? "--ignore-scripts" : "");
buildIfStale();
if (isNpmsClone) undoGlobalLink();
