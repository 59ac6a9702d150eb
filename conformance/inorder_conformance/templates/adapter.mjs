// An adapter to copy, for Node.js. Put your runtime in place of `Runtime`, and then run
//
//     inorder conform --cmd 'node adapter.mjs'
//
// `Runtime` runs nothing early. If yours never does, drop "drafts" from the capabilities.
// Standard output carries the protocol: log with console.error.

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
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
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    });
    let [value, stderr] = ["", ""];
    child.stdout.setEncoding("utf8").on("data", (text) => (value += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (stderr += text));
    const timer = timeout && setTimeout(() => process.kill(-child.pid, "SIGKILL"), timeout * 1000);
    child.on("exit", () => clearTimeout(timer));
    const [code, signal] = await once(child, "close");
    if (signal === "SIGKILL") return { id, status: "timeout" };
    return { id, status: code === 0 ? "ok" : "error", value, stderr, exit_code: code ?? -1 };
  }
}

let runtime;
const decisions = new Map();
const user = new EventEmitter();

async function approved({ id, approval }) {
  if (approval && !decisions.has(id)) await once(user, id);
  return !approval || decisions.get(id);
}

const requests = {
  hello: () => ({
    protocol: 1,
    name: "my-runtime",
    version: "0.1",
    // The judge plays only the stories that these allow.
    capabilities: ["commands", "batches", "timeouts", "diagnostics", "drafts", "approval"],
    // What you do not promise, and why: { clock: "Results may be up to a minute old" }.
    disclaims: {},
  }),
  // Each story gets a fresh workspace, and needs a fresh runtime.
  begin({ workspace }) {
    runtime = new Runtime(workspace);
    decisions.clear();
  },
  // Hand this guess to your runtime, as if its own predictor had made it.
  async draft({ calls }) {},
  // Wait until your runtime has no early work running.
  async settle() {},
  // Hand your runtime the whole turn, and return what the agent would see.
  async turn({ calls }) {
    const results = [];
    for (const call of calls) {
      const denied = { id: call.id, status: "denied" };
      results.push((await approved(call)) ? await runtime.run(call) : denied);
    }
    return { results };
  },
  // Stop your runtime.
  async end() {},
};

async function answer(request) {
  const reply = await Promise.resolve()
    .then(() => requests[request.type](request))
    .catch((error) => ({ error: String(error?.stack ?? error) }));
  process.stdout.write(`${JSON.stringify({ re: request.id, ...reply })}\n`);
}

// Requests are answered in order. A notice does not wait its turn.
let answered = Promise.resolve();
for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if ("id" in message) answered = answered.then(() => answer(message));
  if (message.type === "decide") {
    decisions.set(message.call, message.allow);
    user.emit(message.call);
  }
}
