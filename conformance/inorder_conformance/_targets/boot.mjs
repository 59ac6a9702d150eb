// Prepare Node.js for a target's adapter, as boot.py does for Python: node --import boot.mjs FILE
//
// Packages come from the folder in INORDER_MODULES, wherever FILE is. The user's keys and settings
// are dropped, and `fetch`, through which a package would report to somebody, is taken away.

import { registerHooks } from "node:module";
import { pathToFileURL } from "node:url";

const parentURL = pathToFileURL(process.env.INORDER_MODULES).href;
registerHooks({
  resolve: (name, context, next) => {
    const own = /^[a-z@][^:]*$/.test(name) && !context.parentURL?.includes("/node_modules/");
    return next(name, own ? { ...context, parentURL } : context);
  },
});

const kept = ["HOME", "PATH", "TMPDIR", "LANG", "LC_ALL", "LC_CTYPE", "LD_LIBRARY_PATH"];
for (const name of Object.keys(process.env)) if (!kept.includes(name)) delete process.env[name];
process.umask(0o022);
globalThis.fetch = async () => {
  throw new Error("an audited runtime may not use the network");
};
