// A release's objects, and their drift.

import { age, andMore, badge, card, count, el, faint, objectName, table } from "./dom.js";
import { podsButton } from "./pods.js";
import { TONES } from "./state.js";

const HEALTH = { Ready: "good", Progressing: "busy", Paused: "wary", Failed: "bad", Missing: "wary" };
const RUNS_PODS = ["Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob"];

export function drawObjects(target, inventory) {
  // Hooks are cleaned up, and a finished Job may remove itself.
  const isSpent = ({ health, hook, kind }) => health === "Missing" && (hook || kind === "Job");
  const tone = (object) => (isSpent(object) ? "idle" : (HEALTH[object.health] ?? "idle"));
  const hasDetails = ({ health, kind }) => health !== "Missing" && (health !== "Ready" || RUNS_PODS.includes(kind));
  const row = (object) => [
    badge(tone(object), object.health),
    objectName(object),
    [object.hook && badge("idle plain", "hook"), object.stale && badge("wary plain", "left git"), object.message],
    hasDetails(object) && podsButton(target, object),
  ];
  const sorted = inventory.toSorted((a, b) => TONES.indexOf(tone(a)) - TONES.indexOf(tone(b)));
  const objects = table("objects", ["Health", "Object", "Note", "Details"], sorted.map(row));
  return sorted.length > 0 && card("Objects", count(sorted.length, "object"), objects);
}

export function drawDrift(target, { drift, repairs, omitted, phase }) {
  const rows = (object, state) =>
    (object.fields.length ? object.fields : [{}]).map(({ path, manager }) => [
      state(),
      objectName(object),
      path ? el("code", {}, path) : "the object was deleted",
      manager ?? faint("not recorded"),
    ]);
  const all = [
    ...drift.flatMap((object) => rows(object, () => badge("wary", "Drifted"))),
    ...repairs.flatMap((object) => rows(object, () => [badge("good", "Repaired"), faint(age(object.time), " ago")])),
  ];
  const notes = [
    drift.length > 0 && `${count(drift.length + omitted.drift, "object")} changed outside git`,
    drift.length > 0 && phase === "Suspended" && "not repaired while it is suspended",
    repairs.length > 0 && "recent repairs",
  ];
  const rest = andMore(omitted.drift, `\`moorline diff --release ${target.name}\` on the repository lists them all.`);
  const changes = table("drift", ["State", "Object", "Field", "Changed by"], all);
  return all.length > 0 && card("Drift", notes.filter(Boolean).join("; "), changes, rest);
}
