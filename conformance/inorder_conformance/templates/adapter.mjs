// An adapter to copy, for Node.js 18 or later. Put your runtime in place of `Runtime`, and then run
//
//     inorder conform --cmd 'node adapter.mjs'
//
// As it stands it passes, because `Runtime` runs every command when it is issued, one at a time.
// Standard output carries the protocol: log with console.error.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

// Stands in for yours.
class Runtime {
  constructor(workspace) {
    this.workspace = workspace;
  }

  async run({ id, command, cwd = ".", env = {}, timeout }) {
    const child = spawn("bash", ["-c", command], {
      cwd: join(this.workspace, cwd),
      env: { ...process.env, ...env },
      stdio: ["ignore", "pipe", "ignore"],
      detached: true,
    });
    let value = "";
    child.stdout.setEncoding("utf8").on("data", (text) => (value += text));
    const timer = timeout && setTimeout(() => process.kill(-child.pid, "SIGKILL"), timeout * 1000);
    child.on("exit", () => clearTimeout(timer));
    const [code, signal] = await once(child, "close");
    if (signal === "SIGKILL") return { id, status: "timeout" };
    return { id, status: code === 0 ? "ok" : "error", value };
  }
}

let runtime;

const requests = {
  hello: () => ({
    protocol: 1,
    name: "my-runtime",
    version: "0.1",
    // The judge plays only the stories that these allow.
    capabilities: ["commands", "batches", "timeouts", "drafts"],
    // What you do not promise, and why: { clock: "Results may be up to a minute old" }.
    disclaims: {},
  }),

  // Each story gets a fresh workspace, and needs a fresh runtime.
  begin({ workspace }) {
    runtime = new Runtime(workspace);
  },

  // Hand this guess to your runtime, as if its own predictor had made it.
  async draft({ calls }) {},

  // Wait until your runtime has no early work running.
  async settle() {},

  // Hand your runtime the whole turn, and return what the agent would see.
  async turn({ calls }) {
    const results = [];
    for (const call of calls) results.push(await runtime.run(call));
    return { results };
  },

  // Stop your runtime.
  async end() {},
};

// These arrive during a turn, and only if you declare "cancellation" or "approval".
const notices = {
  cancel() {},
  decide({ call, allow }) {},
};

async function answer(request) {
  let reply;
  try {
    reply = await requests[request.type](request);
  } catch (error) {
    reply = { error: String(error?.stack ?? error) };
  }
  process.stdout.write(`${JSON.stringify({ re: request.id, ...reply })}\n`);
}

// Requests are answered in order. A notice does not wait its turn.
let answered = Promise.resolve();
for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if ("id" in message) answered = answered.then(() => answer(message));
  else notices[message.type](message);
}
