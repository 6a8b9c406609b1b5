// All releases: totals, the filter, and the chosen view of what matches.

import { byId, count, el, show } from "./dom.js";
import { drawFleets, fleetsOf } from "./fleets.js";
import { showGraph } from "./graph.js";
import { showRows } from "./list.js";
import { drawRepositories } from "./repositories.js";
import { changeList, linkToList, listSettings } from "./route.js";
import { byUrgency, isUnit, label, nameParts, toneOf, withoutCluster, words } from "./state.js";
import { drawTree, treeOf } from "./tree.js";

// Every release has one tone, so the other totals add up to the first.
const TILES = { all: "Releases", good: "Ready", busy: "Under way", wary: "Need a look", bad: "Failing", idle: "Not deployed" };

// Each is offered once a release has something to show in it.
const VIEWS = {
  list: { title: "List", suits: () => true, show: showRows },
  fleets: { title: "Fleets", suits: isUnit, show: (all, names) => show(byId("fleets"), fleetsOf(all, names), drawFleets) },
  tree: { title: "Tree", suits: (it) => it.parent, show: (all, names) => show(byId("tree"), treeOf(all, names), drawTree) },
  graph: { title: "Dependencies", suits: (it) => it.dependsOn.length > 0, show: showGraph },
};

let releaseList = { repositories: [], releases: [] };
let matching = [];

const tiles = Object.entries(TILES).map(([tone, title]) => {
  const number = el("strong");
  const click = () => change({ state: listSettings().state === tone ? "all" : tone });
  const button = el("button", { class: `tile ${tone}`, type: "button", click }, el("span", {}, title), number);
  byId("tiles").append(button);
  return { tone, button, number };
});

byId("filter").addEventListener("input", () => change({ q: byId("filter").value }));

function change(settings) {
  changeList(settings);
  showOverview(releaseList);
}

export function showOverview(latest) {
  releaseList = latest;
  const [{ releases, repositories }, { q, state, view }] = [releaseList, listSettings()];
  if (byId("filter").value !== q) byId("filter").value = q;
  for (const { tone, button, number } of tiles) {
    const total = releases.filter((release) => hasTone(release, tone)).length;
    number.textContent = total.toLocaleString("en");
    button.classList.toggle("zero", total === 0);
    button.setAttribute("aria-pressed", tone === state);
  }
  show(byId("repositories"), repositories, drawRepositories);

  const terms = q.toLowerCase().split(/\s+/).filter(Boolean);
  matching = releases.filter((release) => hasTone(release, state) && mentions(release, terms)).toSorted(byUrgency);
  const offered = Object.keys(VIEWS).filter((name) => name === "list" || releases.some(VIEWS[name].suits));
  const chosen = offered.includes(view) ? view : "list";
  show(byId("views"), [offered, chosen, linkToList()], () => offered.map((name) => drawTab(name, chosen)));
  for (const name of Object.keys(VIEWS)) byId(name).hidden = name !== chosen || matching.length === 0;
  VIEWS[chosen].show(releases, new Set(matching.map((release) => release.name)));

  const total = matching.length < releases.length ? `${matching.length} of ${count(releases.length, "release")}` : "";
  show(byId("count"), total, () => total);
  byId("nothing").hidden = matching.length > 0;
  byId("nothing").textContent = releases.length ? "No release matches." : "Nothing is deployed that you may see.";
}

// The release, or the fleet, whose name was typed in full. Otherwise the first row.
export function bestMatch() {
  const typed = listSettings().q.trim().toLowerCase();
  const isNamed = (it) => [it.name, label(it), nameParts(it)[1]].some((name) => name.toLowerCase() === typed);
  const fleets = matching.filter(isUnit).map((unit) => ({ ...unit, name: withoutCluster(unit.name) }));
  return ([...matching, ...fleets].find(isNamed) ?? matching[0])?.name;
}

const drawTab = (name, chosen) =>
  el("a", { href: linkToList({ view: name }), "aria-current": name === chosen ? "page" : null }, VIEWS[name].title);

const hasTone = (release, tone) => tone === "all" || toneOf(release) === tone;

function mentions(release, terms) {
  const { name, phase, message, commit, subject, blockedCommit, cluster, namespace, held, drifted } = release;
  const marks = [held ? "held" : "", drifted ? "drifted" : "", blockedCommit?.id, blockedCommit?.subject];
  const text = [name, label(release), phase, words(phase), message, commit, subject, cluster, namespace, ...marks];
  return terms.every((term) => text.join(" ").toLowerCase().includes(term));
}
