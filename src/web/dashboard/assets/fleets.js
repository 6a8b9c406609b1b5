// Fleets as a grid of releases by clusters, each with the stage that its rollout is at.

import { el, faint, remark } from "./dom.js";
import { linkTo } from "./route.js";
import { byUrgency, isUnit, mostUrgent, releaseLink, toneOf, withoutCluster, words } from "./state.js";

const isDone = ({ phase, soaksUntil }) => ["Ready", "Skipped"].includes(phase) && !soaksUntil;
const stageIndex = (unit) => unit.stage?.index ?? Infinity;

// Every unit of each fleet that has one among `matching`, the most urgent fleet first.
export function fleetsOf(releases, matching) {
  const byRelease = Map.groupBy(releases.filter(isUnit), (unit) => withoutCluster(unit.name));
  const fleets = [...byRelease].map(([name, units]) => ({ name, units }));
  const shown = fleets.filter(({ units }) => units.some((unit) => matching.has(unit.name)));
  return shown.toSorted((a, b) => byUrgency(mostUrgent(a.units), mostUrgent(b.units)));
}

// The first stage that is not done, and what it does. No stage moves unless a unit is on its way to a revision.
function progress(units) {
  const first = units.filter((unit) => unit.stage && !isDone(unit)).toSorted((a, b) => stageIndex(a) - stageIndex(b))[0];
  if (!first) return { text: units.every(isDone) ? "Rolled out" : "" };
  const own = units.filter((unit) => stageIndex(unit) === stageIndex(first));
  const has = (...phases) => own.some(({ phase }) => phases.includes(phase));
  const at = (text) => ({ stage: first.stage.name, text: `Stage ${first.stage.name} ${text}` });
  const ready = `${own.filter(({ phase }) => phase === "Ready").length} of ${own.length} ready`;
  if (has("Failed")) return at(`has failed, ${ready}`);
  if (has("Installing", "Upgrading")) return at(`is rolling out, ${ready}`);
  if (has("Held")) return at("waits for approval");
  if (has("Paused")) return at("is paused");
  if (has("Waiting")) return at(`is waiting, ${ready}`);
  const soaks = own.map((unit) => unit.soaksUntil).filter(Boolean).sort().at(-1);
  return soaks ? at(`soaks until ${new Date(soaks).toLocaleTimeString()}`) : { text: "No stage is moving" };
}

export function drawFleets(fleets) {
  if (fleets.length === 0) return remark("No fleet matches.");
  const units = fleets.flatMap((fleet) => fleet.units);
  const inOrder = units.toSorted((a, b) => stageIndex(a) - stageIndex(b) || a.cluster.localeCompare(b.cluster));
  const clusters = [...new Set(inOrder.map((unit) => unit.cluster))];
  const head = el("tr", {}, ["Release", ...clusters].map((title) => el("th", { scope: "col" }, title)));
  const rows = fleets.map((fleet) => drawRow(fleet, clusters));
  return el("div", { class: "scrolls" }, el("table", { class: "grid" }, el("thead", {}, head), el("tbody", {}, rows)));
}

function drawRow({ name, units }, clusters) {
  const { stage, text } = progress(units);
  const onCluster = new Map(units.map((unit) => [unit.cluster, unit]));
  const title = el("th", { scope: "row" }, releaseLink({ ...units[0], name }), el("p", { class: "faint" }, text));
  return el("tr", {}, title, clusters.map((cluster) => el("td", {}, drawUnit(onCluster.get(cluster), stage))));
}

function drawUnit(unit, movingStage) {
  if (!unit) return el("span", { class: "unseen" }, "Not on this cluster");
  const isMoving = movingStage && unit.stage?.name === movingStage;
  const attributes = { class: `unit ${toneOf(unit)}`, href: linkTo(unit.name), title: unit.message };
  const marks = [unit.held > 0 && `, ${unit.held} held`, unit.drifted && ", drift"];
  const facts = [unit.stage?.name, unit.commit?.slice(0, 7)].filter(Boolean).join(" · ");
  return el("a", { ...attributes, "aria-current": isMoving ? "step" : null }, el("strong", {}, words(unit.phase), marks), faint(facts));
}
