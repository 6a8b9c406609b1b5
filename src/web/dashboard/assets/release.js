// The page of one release, or of a whole fleet, and keeping its parts up to date.

import { drawActions } from "./actions.js";
import { SECOND, get } from "./api.js";
import { drawPending } from "./diff.js";
import { age, byId, card, el, errorNotice, faint, notice, sha, show } from "./dom.js";
import { drawFleets } from "./fleets.js";
import { drawGraph, neighbourhood } from "./graph.js";
import { drawHistory, drawRequests } from "./history.js";
import { drawDrift, drawObjects } from "./objects.js";
import { drawProblem } from "./repositories.js";
import { linkTo, linkToList } from "./route.js";
import { badges, commitOf, isUnit, mostUrgent, nameParts, releaseLink, toneOf, withoutCluster } from "./state.js";
import { drawTree, treeOf } from "./tree.js";
import { drawHolds, drawUnhealthy } from "./trouble.js";

// These ask the cluster. Each is also read again when the release's entry in the list changes.
const READS = {
  detail: { suffix: "", period: 5 * SECOND },
  diff: { suffix: "/diff", period: 60 * SECOND, deadline: 130 * SECOND },
  rights: { suffix: "/rights", period: 30 * SECOND },
};
const PARTS = ["problem", "summary", "unhealthy", "holds", "fleet", "pending", "drift", "objects", "children", "graph", "history"];
const NOTHING_PENDING = ["Ready", "Unknown", "Degraded", "Installing", "Upgrading", "Paused", "Skipped", "Uninstalled"];

export function openRelease(name) {
  const title = el("h1", { tabindex: -1 });
  const [state, actions] = [el("div"), el("div", { class: "actions", role: "group", "aria-label": "Actions" })];
  const parts = Object.fromEntries(PARTS.map((part) => [part, el("div", { "data-part": part })]));
  // When each read was made, and what it gave.
  let [asked, answers, list] = [{}, {}, null];
  let isNew = true;

  byId("release").replaceChildren(
    el("a", { class: "back", href: linkToList() }, "← All releases"),
    el("header", { class: "title" }, title, state, actions),
    ...Object.values(parts),
  );
  scrollTo(0, 0);

  const find = () => list.releases.find((release) => release.name === name);
  const units = () => list.releases.filter((it) => it.name === name || withoutCluster(it.name) === name);
  const repository = () => list.repositories.find((it) => name.startsWith(`${it.name}/`));

  function draw() {
    const [release, all, { detail, diff, rights }] = [find(), units(), answers];
    const part = (which, data, drawer) => show(parts[which], data ?? null, (it) => it && drawer(it));
    const target = { name, verbs: list.dryRun ? [] : (rights?.verbs ?? []) };
    const [scope, own] = nameParts({ ...all[0], name });
    show(title, [scope, own], () => [faint(`${scope} / `), own]);
    show(state, all, () => all.length > 0 && badges(mostUrgent(all)));
    show(actions, [target, all.map((it) => [it.phase, it.held > 0]), detail?.suspension, detail?.pin, detail?.lastGood], () =>
      drawActions(target, all, detail),
    );
    part("problem", repository()?.problem && repository(), drawProblem);
    const parent = list.releases.find((it) => it.name === release?.parent && it !== release);
    part("summary", [release, parent, all.length], () => drawSummary(release, parent, all.length));
    part("fleet", !release && all.length > 0 && [{ name, units: all }], (fleet) => card("Clusters", "", drawFleets(fleet)));
    const children = list.releases.filter((it) => it.parent === name && it !== release);
    const branches = children.length > 0 && treeOf(children, new Set(children.map((it) => it.name)));
    part("children", branches, () => card("Declares", "", drawTree(branches)));
    const graph = neighbourhood(list.releases, name);
    part("graph", graph.edges.length > 0 && graph, () => card("Dependencies", "", drawGraph(graph, withoutCluster(name))));
    drawDetail(part, target, release && detail);
    part("pending", release && asked.diff && [diff ?? {}, release.phase], ([it]) => drawPending(it, release));
    if (isNew) title.focus();
    isNew = false;
  }

  async function read(what, version) {
    const [last, { suffix, period, deadline }] = [asked[what], READS[what]];
    if (last && (last.isBusy || (last.version === version && Date.now() - last.time < period))) return;
    const own = (asked[what] = { version, isBusy: true });
    // A preview takes a while, and the last one is of a state that has passed.
    if (what === "diff" && last?.version !== version) {
      answers.diff = null;
      draw();
    }
    const answer = await get(`releases/${name}${suffix}`, deadline).catch(({ message }) => ({ errors: [{ message }] }));
    Object.assign(own, { isBusy: false, time: Date.now() });
    if (asked[what] !== own) return;
    answers[what] = answer;
    draw();
  }

  return {
    name,
    show(latest) {
      list = latest;
      draw();
    },
    refresh({ dryRun, errors }) {
      const release = find();
      if (errors.length > 0) answers.detail = { errors: [] };
      if (units().length > 0) read("rights", null);
      if (!release) return;
      const version = JSON.stringify([release, repository()?.commit]);
      read("detail", version);
      if (dryRun || release.held || !NOTHING_PENDING.includes(release.phase)) {
        read("diff", version);
      } else if (asked.diff) {
        [asked.diff, answers.diff] = [];
        draw();
      }
    },
    // What was read may no longer be true.
    forget() {
      [asked, answers] = [{}, {}];
      draw();
    },
  };
}

function drawDetail(part, target, detail) {
  const from = (...fields) => detail?.inventory && [target, ...fields.map((field) => detail[field])];
  part("unhealthy", from("unhealthy", "omitted", "phase", "lastGood"), () => drawUnhealthy(target, detail));
  part("holds", from("holds", "held", "awaitsApproval", "waits", "omitted"), () => drawHolds(target, detail));
  part("drift", from("drift", "repairs", "omitted", "phase"), () => drawDrift(target, detail));
  part("objects", detail && [target, detail.inventory, detail.errors], () => [
    detail.errors.map(errorNotice),
    drawObjects(target, detail.inventory ?? []),
  ]);
  part("history", from("revisions", "requests"), () => [drawHistory(target, detail.revisions), drawRequests(detail.requests)]);
}

function drawSummary(release, parent, unitCount) {
  if (!release) return unitCount === 0 && notice("idle", "There is no such release, or you may not see it.");
  const fleet = withoutCluster(release.name);
  const facts = [
    ["Revision", release.revision],
    ["Age", age(release.revisionTime)],
    ["Namespace", release.namespace],
    ["Cluster", release.cluster],
    ["Stage", release.stage?.name],
    ["Fleet", isUnit(release) && el("a", { class: "name", href: linkTo(fleet) }, fleet)],
    ["Declared by", parent && releaseLink(parent)],
    ["Source", release.source?.version],
    ["Deployed commit", release.commit && [sha(release.commit), release.subject]],
  ];
  const fact = ([name, value]) => value && el("div", {}, el("dt", {}, name), el("dd", {}, value));
  const message = release.message && notice(toneOf(release), release.message);
  if (message && release.blockedCommit) message.prepend(el("span", { class: "about" }, commitOf(release)));
  return [message, facts.some(([, value]) => value) && el("dl", { class: "card facts" }, facts.map(fact))];
}
