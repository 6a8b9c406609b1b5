// How a release is named, and how its state is coloured and ranked.

import { badge, el, faint, sha } from "./dom.js";
import { linkTo } from "./route.js";

// Most urgent first.
export const TONES = ["bad", "wary", "busy", "good", "idle"];

const PHASES = {
  Failed: "bad",
  Degraded: "bad",
  Held: "wary",
  Paused: "wary",
  RolledBack: "wary",
  Suspended: "wary",
  Unknown: "wary",
  Installing: "busy",
  Upgrading: "busy",
  Deleting: "busy",
  Waiting: "busy",
  Ready: "good",
};

export const toneOfPhase = (phase) => PHASES[phase] ?? "idle";

// A release that is Ready may still have something for a person to decide.
export function toneOf({ phase, held, drifted }) {
  const tone = toneOfPhase(phase);
  return tone !== "bad" && (held || drifted) ? "wary" : tone;
}

export const byUrgency = (a, b) => TONES.indexOf(toneOf(a)) - TONES.indexOf(toneOf(b));
export const mostUrgent = (releases) => releases.reduce((most, it) => (byUrgency(it, most) < 0 ? it : most));

export const words = (name) => name.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export const badges = ({ phase, held, drifted }) => [
  badge(toneOfPhase(phase), words(phase)),
  held > 0 && badge("wary plain", `${held} held`),
  drifted && badge("wary plain", "drift"),
];

// A fleet's unit is `REPOSITORY/NAME@CLUSTER`.
export const withoutCluster = (name) => name.split("@")[0];
export const isUnit = ({ name }) => name.includes("@");

// What comes before a release's own name, and that name. One from Flux or Argo CD goes by its object's.
export function nameParts({ name, declaredBy }) {
  const [repository, own] = name.split("/");
  if (!declaredBy || declaredBy.kind === "Release") return [repository, own];
  const cluster = own.slice(withoutCluster(own).length);
  return [[declaredBy.kind, declaredBy.namespace].filter(Boolean).join("/"), declaredBy.name + cluster];
}

export const label = (release) => nameParts(release).join("/");

export function releaseLink(release) {
  const [scope, own] = nameParts(release);
  return el("a", { class: "name", href: linkTo(release.name) }, faint(`${scope}/`), el("span", {}, own));
}

// A message about a commit that has not got in stands beside that commit, and not the one in force.
export function commitOf({ commit, subject, blockedCommit }) {
  if (!blockedCommit) return [sha(commit), subject];
  return [sha(blockedCommit.id), badge("idle plain", "not deployed"), blockedCommit.subject];
}
