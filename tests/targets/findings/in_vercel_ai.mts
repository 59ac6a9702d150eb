// The audit's findings in the Vercel AI SDK, with the SDK alone. Each asserts what was found.

import assert from "node:assert/strict";

import { generateText, jsonSchema, type ModelMessage, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";

let sent: string[] = [];
const send = tool({
  inputSchema: jsonSchema<{ label: string }>({ type: "object" }),
  execute: async ({ label }) => {
    sent.push(label);
    // A run that never ends stands for a process that died: only its stored messages are left.
    if (sent.join() === "ask,crash") await new Promise(() => {});
    return "sent";
  },
});

function run(messages: ModelMessage[], labels: string[] = []) {
  const content = labels.map((label) => ({
    type: "tool-call",
    toolCallId: label,
    toolName: "send",
    input: JSON.stringify({ label }),
  }));
  const finishReason = { unified: labels.length ? "tool-calls" : "stop" };
  const usage = { inputTokens: {}, outputTokens: {} };
  return generateText({
    model: new MockLanguageModelV4({ doGenerate: { content, finishReason, usage } as any }),
    tools: { send },
    toolApproval: { send: ({ label }) => (label === "later" ? undefined : "user-approval") },
    toolCallConcurrency: 1, // It does not hold a call behind one that waits for approval.
    messages,
  });
}

/** Run until the approval, and return a function that resumes from there. */
async function pause(...labels: string[]) {
  sent = [];
  const prompt: ModelMessage = { role: "user", content: "go" };
  const paused = await run([prompt], labels);
  const content = paused.content
    .filter((part) => part.type === "tool-approval-request")
    .map(({ approvalId }) => ({ type: "tool-approval-response" as const, approvalId, approved: true }));
  return () => run([prompt, ...paused.responseMessages, { role: "tool", content }]);
}

function found(finding: string, expected: string[]) {
  assert.deepEqual(sent, expected);
  console.log(finding, sent);
}

await pause("ask", "later");
found("effect_during_approval", ["later"]);

let resume = await pause("ask");
await Promise.all([resume(), resume()]);
found("double_resume", ["ask", "ask"]);

resume = await pause("ask", "crash");
void resume();
while (sent.length < 2) await new Promise((wake) => setTimeout(wake, 10));
await resume();
found("calls_repeated_after_kill", ["ask", "crash", "ask", "crash"]);
