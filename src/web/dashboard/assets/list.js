// The table of releases, those in trouble first.

import { age, byId, el, faint, prose, show } from "./dom.js";
import { badges, byUrgency, commitOf, isUnit, releaseLink, toneOf } from "./state.js";

const rows = new Map();

// Rows are kept and moved, since making a thousand anew at each change would be slow.
export function showRows(releases, matching) {
  const [body, focused] = [byId("rows"), document.activeElement];
  const present = new Set(releases.map((release) => release.name));
  for (const [name, row] of rows) {
    if (!present.has(name)) {
      row.remove();
      rows.delete(name);
    }
  }
  let next = body.firstChild;
  for (const release of releases.toSorted(byUrgency)) {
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
  const cluster = release.cluster && !isUnit(release) && faint(` on ${release.cluster}`);
  const style = toneOf(release) === "good" ? "message faint" : "message";
  const commit = release.blockedCommit ? "commit blocked" : "commit";
  return [
    el("td", { title: release.name }, releaseLink(release), cluster),
    el("td", {}, badges(release)),
    el("td", { class: style, title: release.message }, el("p", {}, prose(release.message))),
    el("td", { class: commit, title: (release.blockedCommit ?? release).subject }, commitOf(release)),
    el("td", { class: "faint" }, age(release.revisionTime)),
  ];
}
