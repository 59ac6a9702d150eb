"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const style = getComputedStyle(document.documentElement);
const colours = Object.fromEntries(
  ["ink", "faint", "line", "paper", "model", "real", "reused", "wasted"].map(
    (name) => [name, style.getPropertyValue("--" + name)]));
const GUTTER = 92, AXIS = 24, ROW = 28, PAGE = 100;

function toSpan([start, end, cpu, saved, reused, label, reason, remark, lane], index) {
  return { start, end, cpu, saved, reused, label, reason, remark, lane, index };
}
const calls = data.calls.map(toSpan).map(
  (span) => ({ ...span, row: 1, colour: span.reused ? "reused" : "real" }));
const candidates = data.candidates.map(toSpan).map(
  (span) => ({ ...span, row: 2 + span.lane, colour: span.reused ? "reused" : "wasted" }));
const model = data.model.map(([start, end]) => ({ start, end, row: 0, colour: "model", label: "" }));
const spans = [...model, ...calls, ...candidates];
const rows = spans.reduce((most, span) => Math.max(most, span.row + 1), 3);

function amount(value) {
  if (!data.timed) return `${Math.round(value)} events`;
  return Math.abs(value) < 1 ? `${(value * 1000).toFixed(1)} ms` : `${value.toFixed(2)} s`;
}

// The timeline

const canvas = $("timeline"), pen = canvas.getContext("2d"), whole = data.end || 1;
let left = 0, width = whole, chosen = null, pending = false;
const scale = () => (canvas.clientWidth - GUTTER) / width;
const timeAt = (x) => left + (x - GUTTER) / scale();

function show(newLeft, newWidth) {
  width = Math.min(whole, Math.max(newWidth, whole * 1e-7));
  left = Math.min(Math.max(newLeft, 0), whole - width);
  if (!pending) requestAnimationFrame(() => { pending = false; draw(); });
  pending = true;
}

function draw() {
  const across = canvas.clientWidth, down = AXIS + rows * ROW, pixels = scale();
  canvas.style.height = down + "px";
  canvas.width = across * devicePixelRatio;
  canvas.height = down * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";

  const power = 10 ** Math.floor(Math.log10(90 / pixels));
  const step = power * [1, 2, 5, 10].find((n) => n * power * pixels >= 89);
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  for (let tick = Math.ceil(left / step); tick * step <= left + width; tick++) {
    const x = GUTTER + (tick * step - left) * pixels;
    pen.fillStyle = colours.line;
    pen.fillRect(x, 6, 1, down);
    pen.fillStyle = colours.faint;
    pen.fillText((tick * step).toFixed(digits) + (data.timed ? " s" : ""), x + 4, 13);
  }
  ["Model", "Calls", "Candidates"].forEach((name, row) => pen.fillText(name, 0, AXIS + (row + 0.5) * ROW));

  for (const span of spans) {
    if (span.end < left || span.start > left + width) continue;
    const x = Math.max(GUTTER, GUTTER + (span.start - left) * pixels), y = AXIS + span.row * ROW + 3;
    const length = Math.min(across, GUTTER + (span.end - left) * pixels) - x;
    const drawn = Math.max(length - 1, spans.length < 500 ? 3 : 0.6);
    pen.fillStyle = colours[span.colour];
    pen.fillRect(Math.min(x, across - drawn), y, drawn, ROW - 6);
    if (span === chosen) pen.strokeRect(x - 1, y - 1, drawn + 2, ROW - 4);
    if (length > 40 && span.label) {
      const fits = Math.floor((length - 12) / 6.6);
      pen.fillStyle = colours.paper;
      pen.fillText(span.label.length > fits ? span.label.slice(0, fits - 1) + "…" : span.label,
                   x + 5, y + ROW / 2 - 2, length - 10);
    }
  }
}

function choose(span) {
  chosen = span;
  const facts = [amount(span.end - span.start)];
  if (span.cpu) facts.push(`${amount(span.cpu)} of CPU`);
  if (span.saved && span.reused) facts.push(`saved ${amount(span.saved)}`);
  if (span.remark) facts.push(span.remark);
  $("detail").className = "";
  $("detail").textContent = `${span.label || "The model"} (${facts.join(", ")})\n${span.reason || ""}`;
  show(left, width);
}

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  const anchor = timeAt(event.offsetX), factor = Math.exp(event.deltaY / 300);
  show(anchor - (anchor - left) * factor + event.deltaX / scale(), width * factor);
}, { passive: false });

canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) return show(left - event.movementX / scale(), width);
  const time = timeAt(event.offsetX), row = Math.floor((event.offsetY - AXIS) / ROW);
  let nearest = null, least = 4 / scale();
  for (const span of spans) {
    const distance = Math.max(span.start - time, time - span.end, 0);
    if (span.row === row && distance < least) [nearest, least] = [span, distance];
  }
  if (nearest) choose(nearest);
});
$("whole").onclick = () => show(0, whole);
addEventListener("resize", draw);

// The table

let first = 0;

function tableRow(call) {
  const row = document.createElement("tr");
  const cells = [
    [call.index + 1, "number"],
    [call.label, "label"],
    [amount(call.end - call.start), "number"],
    [call.reused && data.timed ? amount(call.saved) : "", "number"],
    [call.reason + (call.remark ? ` (${call.remark})` : ""), call.reused ? "faint" : ""],
  ];
  for (const [textContent, className] of cells) Object.assign(row.insertCell(), { textContent, className });
  row.tabIndex = 0;
  row.onclick = () => {
    const around = Math.max(call.end - call.start + call.saved, data.timed ? 0.5 : 10) * 3;
    show(call.end - around * 0.8, around);
    choose(call);
    canvas.scrollIntoView({ block: "center" });
  };
  row.onkeydown = (event) => event.key === "Enter" && row.click();
  return row;
}

function list(from) {
  const words = $("filter").value.toLowerCase(), missed = $("missed").checked;
  const matching = calls.filter((call) => !(missed && call.reused) &&
    `${call.label} ${call.reason}`.toLowerCase().includes(words));
  first = from;
  const page = matching.slice(first, first + PAGE);
  $("calls").replaceChildren(...page.map(tableRow));
  $("range").textContent = page.length ? `${first + 1} to ${first + page.length} of ${matching.length}` : "none";
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE >= matching.length;
}
$("filter").oninput = $("missed").oninput = () => list(0);
$("previous").onclick = () => list(first - PAGE);
$("next").onclick = () => list(first + PAGE);

draw();
list(0);
