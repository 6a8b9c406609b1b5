// All releases: totals, repositories, the graph and the table.

import { age, badge, byId, count, el, faint, notice, prose, sha, show } from "./dom.js";
import { drawGraph, neighbourhood } from "./graph.js";
import { TONES, badges, linkTo, toneOf, words } from "./state.js";

const TILES = { all: "Releases", good: "Ready", busy: "Under way", wary: "Need a look", bad: "Failing" };
// Of repositories without a problem; the rest are a click away.
const MOST_REPOSITORIES = 4;

let releaseList = { repositories: [], releases: [] };
let chosenTone = "all";
const rows = new Map();

const tiles = Object.entries(TILES).map(([tone, label]) => {
  const number = el("strong");
  const button = el("button", { class: `tile ${tone}`, type: "button" }, el("span", {}, label), number);
  button.addEventListener("click", () => {
    chosenTone = chosenTone === tone ? "all" : tone;
    showOverview(releaseList);
  });
  byId("tiles").append(button);
  return { tone, button, number };
});

byId("filter").addEventListener("input", () => showOverview(releaseList));

export function showOverview(latest) {
  releaseList = latest;
  const { releases, repositories } = releaseList;
  for (const { tone, button, number } of tiles) {
    const total = releases.filter((release) => hasTone(release, tone)).length;
    number.textContent = total.toLocaleString("en");
    button.classList.toggle("zero", total === 0);
    button.setAttribute("aria-pressed", tone === chosenTone);
  }
  show(byId("repositories"), repositories, drawRepositories);

  const terms = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = releases.filter((release) => hasTone(release, chosenTone) && mentions(release, terms));
  const names = new Set(matching.map((release) => release.name));
  const graph = neighbourhood(releases, (name) => names.has(name));
  byId("dependencies").hidden = graph.edges.length === 0;
  show(byId("graph"), graph, drawGraph);
  showRows(releases, names);

  byId("count").textContent = names.size < releases.length ? `${names.size} of ${count(releases.length, "release")}` : "";
  byId("nothing").hidden = names.size > 0;
  byId("nothing").textContent = releases.length ? "No release matches." : "Nothing is deployed yet.";
}

const hasTone = (release, tone) => tone === "all" || toneOf(release) === tone;

function mentions({ name, phase, message, commit, subject, cluster, namespace, held, drifted }, terms) {
  const marks = `${held ? "held" : ""} ${drifted ? "drifted" : ""}`;
  const text = [name, phase, words(phase), marks, message, commit, subject, cluster, namespace].join(" ").toLowerCase();
  return terms.every((term) => text.includes(term));
}

// Rows are kept and moved, since making a thousand anew at each change would be slow.
function showRows(releases, matching) {
  const [body, focused] = [byId("rows"), document.activeElement];
  const present = new Set(releases.map((release) => release.name));
  for (const [name, row] of rows) {
    if (!present.has(name)) {
      row.remove();
      rows.delete(name);
    }
  }
  const rank = (release) => TONES.indexOf(toneOf(release));
  let next = body.firstChild;
  for (const release of releases.toSorted((a, b) => rank(a) - rank(b))) {
    if (!rows.has(release.name)) rows.set(release.name, el("tr"));
    const row = rows.get(release.name);
    show(row, release, drawCells);
    row.hidden = !matching.has(release.name);
    if (row === next) next = row.nextSibling;
    else body.insertBefore(row, next);
  }
  if (body.contains(focused)) focused.focus({ preventScroll: true });
}

function drawCells(release) {
  const [repository, name] = release.name.split("/");
  const cluster = release.cluster && faint(` on ${release.cluster}`);
  const tone = toneOf(release) === "good" ? "faint" : null;
  return [
    el("td", { title: release.name }, el("a", { href: linkTo(release.name) }, faint(`${repository}/`), el("span", {}, name)), cluster),
    el("td", {}, badges(release)),
    el("td", { class: tone, title: release.message }, prose(release.message)),
    el("td", { title: release.subject }, sha(release.commit), release.subject),
    el("td", { class: "faint" }, age(release.revisionTime)),
  ];
}

function drawRepositories(repositories) {
  const withoutProblem = repositories.filter(({ problem }) => !problem);
  const folded = withoutProblem.length > MOST_REPOSITORIES;
  const summary = el("summary", {}, `${withoutProblem.length} repositories with no problem`);
  return [
    repositories.filter(({ problem }) => problem).map(drawRepository),
    folded ? el("details", {}, summary, withoutProblem.map(drawRepository)) : withoutProblem.map(drawRepository),
  ];
}

function drawRepository({ name, origin, path, ref, commit, problem }) {
  const place = [origin, path].filter(Boolean).join(" · ");
  const byline = commit?.id && faint(` · ${commit.author}`, commit.time && [", ", age(commit.time), " ago"]);
  return el(
    "article",
    { class: "repository" },
    el("p", { title: place }, el("strong", {}, name), " ", ref && badge("idle plain", ref), faint(place)),
    el("p", { title: commit?.subject }, sha(commit?.id), commit?.subject, byline),
    problem && notice("bad", problem),
  );
}
