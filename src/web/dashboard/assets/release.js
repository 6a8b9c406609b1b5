// One release: its state, what is pending, drift, objects and history.

import { age, badge, byId, card, count, el, faint, notice, prose, sha, show, table } from "./dom.js";
import { drawGraph, neighbourhood } from "./graph.js";
import { TONES, badges, toneOf, words } from "./state.js";

const HEALTH = { Ready: "good", Progressing: "busy", Paused: "wary", Failed: "bad", Missing: "wary" };
const OUTCOMES = { deployed: "good", pending: "busy", failed: "bad", rolledBack: "wary" };
const ACTIONS = { create: "good", delete: "bad", replace: "bad", hold: "wary", keep: "idle" };
// More than this start folded.
const MOST_OPEN_STEPS = 10;

let parts;

export function openRelease(name) {
  const [repository, release] = name.split("/");
  const title = el("h1", { tabindex: -1 }, faint(`${repository} / `), release);
  const names = ["state", "problem", "summary", "holds", "pending", "drift", "objects", "graph", "history"];
  parts = Object.fromEntries(names.map((part) => [part, el("div", { "data-part": part })]));
  const { state, ...body } = parts;
  byId("release").replaceChildren(
    el("a", { class: "back", href: "#/" }, "← All releases"),
    el("header", { class: "title" }, title, state),
    ...Object.values(body),
  );
  title.focus();
}

// The part that the release list already knows, which needs no request.
export function showListed(name, { releases, repositories }) {
  const problem = repositories.find((it) => name.startsWith(`${it.name}/`))?.problem ?? null;
  show(parts.problem, problem, () => problem && notice("bad", `The repository has a problem: ${problem}`));
  const release = releases.find((release) => release.name === name);
  show(parts.state, release ?? null, () => release && badges(release));
  show(parts.summary, release ?? null, () => (release ? drawSummary(release) : notice("idle", "There is no such release.")));
  const graph = neighbourhood(releases, (other) => other === name);
  const picture = () => el("div", { class: "graph" }, drawGraph(graph, name));
  show(parts.graph, graph, ({ edges }) => edges.length > 0 && card("Dependencies", "", picture()));
  if (!release) for (const part of ["holds", "pending", "drift", "objects", "history"]) show(parts[part], null, () => null);
}

export function showDetail({ inventory, revisions, held, holds, drift, repairs, errors }) {
  show(parts.holds, [holds, held], () => drawHolds(holds, held));
  show(parts.drift, [drift, repairs], () => drawDrift(drift, repairs));
  show(parts.objects, [inventory, errors], () => [errors.map(drawError), drawObjects(inventory)]);
  show(parts.history, revisions, drawHistory);
}

// `null` if nothing can be pending, and an empty object while the first answer is awaited.
export function showPending(diff) {
  show(parts.pending, diff, () => diff && card("Pending changes", "What a sync would do, were nothing in its way", drawDiff(diff)));
}

const drawError = ({ message }) => notice("bad", message);

function drawSummary(release) {
  const facts = [
    ["Revision", release.revision],
    ["Age", age(release.revisionTime)],
    ["Namespace", release.namespace],
    ["Cluster", release.cluster],
    ["Source", release.source?.version],
    ["Commit", release.commit && [sha(release.commit), release.subject]],
  ];
  const fact = ([name, value]) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value));
  return [release.message && notice(toneOf(release), release.message), el("dl", { class: "card facts" }, facts.map(fact))];
}

const objectName = ({ kind, namespace, name, cluster }) => [
  faint(`${kind} `),
  namespace && faint(`${namespace}/`),
  el("strong", {}, name),
  cluster && faint(` on ${cluster}`),
];

function drawHolds(holds, held) {
  const note = `${count(held ?? 0, "step")}${held > holds.length ? `, the first ${holds.length} shown` : ""}`;
  const rows = holds.map((hold) => [objectName(hold), prose(hold.reason)]);
  return holds.length > 0 && card("Waiting for approval", note, table("holds", ["Object", "Reason"], rows));
}

function drawDiff({ releases, errors }) {
  if (!releases) return el("p", { class: "empty" }, "Asking the cluster…");
  const steps = releases.flatMap((release) => release.steps);
  const problems = [...errors, ...releases.flatMap((release) => release.errors)];
  const remarks = releases.flatMap((release) => [...release.waits, ...release.warnings]);
  if (steps.length + problems.length + remarks.length === 0) return el("p", { class: "empty" }, "A sync would change nothing.");
  const open = steps.length <= MOST_OPEN_STEPS;
  return [problems.map(drawError), remarks.map((text) => notice("wary", text)), steps.map((step) => drawStep(step, open))];
}

function drawStep(step, open) {
  const head = [
    badge(`${ACTIONS[step.action] ?? "busy"} plain`, step.action),
    el("span", {}, objectName(step)),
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
  return el("pre", { class: "diff" }, lines.map((line) => el("span", { class: kinds[line[0]] }, `${line}\n`)));
}

function drawDrift(drift, repairs) {
  const rows = (object, state) => {
    const changes = object.fields.length ? object.fields : [{}];
    return changes.map(({ path, manager }) => [
      state(),
      objectName(object),
      path ? el("code", {}, path) : "the object was deleted",
      manager ?? faint("not recorded"),
    ]);
  };
  const all = [
    ...drift.flatMap((object) => rows(object, () => badge("wary", "Drifted"))),
    ...repairs.flatMap((object) => rows(object, () => [badge("good", "Repaired"), faint(age(object.time), " ago")])),
  ];
  return all.length > 0 && card("Drift", "Changes made outside git", table("drift", ["State", "Object", "Field", "Changed by"], all));
}

function drawObjects(inventory) {
  // Hooks are cleaned up, and a finished Job may remove itself.
  const isSpent = ({ health, hook, kind }) => health === "Missing" && (hook || kind === "Job");
  const tone = (object) => (isSpent(object) ? "idle" : (HEALTH[object.health] ?? "idle"));
  const row = (object) => [
    badge(tone(object), object.health),
    objectName(object),
    [object.hook && badge("idle plain", "hook"), object.stale && badge("wary plain", "left git"), object.message],
  ];
  const sorted = inventory.toSorted((a, b) => TONES.indexOf(tone(a)) - TONES.indexOf(tone(b)));
  const objects = table("objects", ["Health", "Object", "Note"], sorted.map(row));
  return sorted.length > 0 && card("Objects", count(sorted.length, "object"), objects);
}

function drawHistory(revisions) {
  const row = (revision) => [
    [el("strong", {}, revision.revision), " ", revision.inForce && badge("busy plain", "in force")],
    badge(OUTCOMES[revision.outcome] ?? "idle", words(revision.outcome).replace(/^./, (it) => it.toUpperCase())),
    [sha(revision.commit), revision.subject, revision.source && faint(` ${revision.source.version}`)],
    faint(revision.author),
    faint(age(revision.time)),
  ];
  const heads = ["Revision", "Outcome", "Commit", "Author", "Age"];
  return revisions.length > 0 && card("History", "", table("history", heads, revisions.toReversed().map(row)));
}
