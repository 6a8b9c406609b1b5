// A command's report: its steps with their diffs, and its errors.

import { badge, card, el, errorNotice, faint, notice, objectName, prose } from "./dom.js";
import { toneOf } from "./state.js";

const ACTIONS = { create: "good", delete: "bad", replace: "bad", hold: "wary", keep: "idle" };
// More than this start folded.
const MOST_OPEN_STEPS = 10;

export const errorsOf = ({ releases = [], errors = [] }) => [...errors, ...releases.flatMap((release) => release.errors)];

// Empty if the report has nothing to say.
export function drawReport(report) {
  const releases = report.releases ?? [];
  const steps = releases.flatMap((release) => release.steps);
  const remarks = new Set(releases.flatMap((release) => [...release.waits, ...release.warnings]));
  return [
    ...errorsOf(report).map(errorNotice),
    ...[...remarks].map((text) => notice("wary", text)),
    ...steps.map((step) => drawStep(step, steps.length <= MOST_OPEN_STEPS)),
  ];
}

// `report` is empty while the first answer is awaited.
export function drawPending(report, release) {
  const pending = (body) => card("Pending changes", "What a sync would do, were nothing in its way", body);
  if (!report.errors) return pending(el("p", { class: "empty" }, "Asking the cluster…"));
  const drawn = drawReport(report);
  if (drawn.length > 0) return pending(drawn);
  // That it has what git says would read as good news.
  return toneOf(release) !== "bad" && pending(el("p", { class: "empty" }, "Nothing is pending: the cluster has what git says."));
}

function drawStep(step, open) {
  const head = [
    badge(`${ACTIONS[step.action] ?? "busy"} plain`, step.action),
    el("span", {}, objectName(step), step.reason && faint(": ", prose(step.reason))),
    step.cause === "drift" && badge("wary plain", "drift"),
    step.restarts && badge("idle plain", "restarts Pods"),
  ];
  if (!step.diff) return el("div", { class: "step" }, el("header", {}, head));
  const node = el("details", { class: "step" }, el("summary", {}, head));
  node.addEventListener("toggle", () => node.append(drawHunks(step.diff)), { once: true });
  node.open = open;
  return node;
}

function drawHunks(diff) {
  const kinds = { "+": "added", "-": "removed", "@": "faint" };
  const lines = diff.trimEnd().split("\n");
  return el("pre", { class: "diff", tabindex: 0 }, lines.map((line) => el("span", { class: kinds[line[0]] }, `${line}\n`)));
}
