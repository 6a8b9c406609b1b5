// How a release's state is named, coloured and ranked.

import { badge } from "./dom.js";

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

export const words = (name) => name.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export const badges = ({ phase, held, drifted }) => [
  badge(toneOfPhase(phase), words(phase)),
  held > 0 && badge("wary plain", `${held} held`),
  drifted && badge("wary plain", "drift"),
];

export const linkTo = (name) => `#/releases/${name}`;
