// Releases under those that declare them, as Flux's Kustomizations and Argo CD's Applications do.

import { button, count, el, faint, prose } from "./dom.js";
import { badges, mostUrgent, releaseLink, toneOf } from "./state.js";

const folded = new Set();

// The releases among `matching`, with their ancestors. One whose parent cannot be seen is a root.
export function treeOf(releases, matching) {
  const named = new Map(releases.map((release) => [release.name, release]));
  const children = Map.groupBy(releases, (release) => (named.has(release.parent) ? release.parent : null));
  const placed = new Set();
  const branch = (release) => {
    if (placed.has(release.name)) return [];
    placed.add(release.name);
    const below = (children.get(release.name) ?? []).flatMap(branch);
    return matching.has(release.name) || below.length > 0 ? [{ release, below }] : [];
  };
  // What is left after the roots declares itself, as `flux-system` does, or lies on a cycle.
  const ownParents = releases.filter(({ name, parent }) => name === parent);
  return [...(children.get(null) ?? []), ...ownParents, ...releases].flatMap(branch);
}

export const drawTree = (branches) => el("ul", { class: "tree" }, branches.map(drawBranch));

const descendants = (branches) => branches.flatMap(({ release, below }) => [release, ...descendants(below)]);

function drawBranch({ release, below }) {
  const message = toneOf(release) !== "good" && el("span", { class: "message", title: release.message }, prose(release.message));
  const line = el("div", {}, releaseLink(release), el("span", {}, badges(release)), message);
  if (below.length === 0) return el("li", {}, line);

  const [list, all] = [el("ul", {}, below.map(drawBranch)), descendants(below)];
  const toggle = button("", () => fold(!list.hidden), "toggle", `Releases that ${release.name} declares`);
  const troubled = all.filter((it) => ["bad", "wary"].includes(toneOf(it)));
  const trouble = troubled.length > 0 && el("span", { class: `toned ${toneOf(mostUrgent(troubled))}` }, `, ${troubled.length} in trouble`);
  function fold(isFolded) {
    if (isFolded) folded.add(release.name);
    else folded.delete(release.name);
    list.hidden = isFolded;
    toggle.ariaExpanded = !isFolded;
  }
  fold(folded.has(release.name));
  line.prepend(toggle);
  line.append(faint(`${count(all.length, "release")} below`, trouble));
  return el("li", {}, line, list);
}
