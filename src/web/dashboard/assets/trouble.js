// What needs a person: unhealthy objects and holds, each with the way out.

import { approve, rollBack } from "./actions.js";
import { andMore, button, card, count, el, objectName, prose, remark, table } from "./dom.js";
import { podsButton } from "./pods.js";

// By the reasons that the kubelet and the scheduler give.
const ADVICE = [
  [/ErrImage|ImagePullBackOff|InvalidImageName/, "Check the image's name and tag, that it was pushed, and the Pod's pull secret."],
  [/keeps crashing|keeps exiting|exit code/, "The container's log should say why it ends."],
  [/cannot be scheduled/, "No node fits: check the Pod's requests, selectors and volumes."],
  [/CreateContainerConfigError/, "A Secret or ConfigMap that the Pod names is missing, or lacks a key."],
  [/running, but not ready/, "Check the readiness probe, and the container's log."],
];

const fileOf = (origin) => origin && el("code", {}, origin.file, origin.line && `:${origin.line}`);
const orCommand = (target, verb, control, command) => (target.verbs.includes(verb) ? control : prose(`\`${command}\``));

export function drawUnhealthy(target, { unhealthy, omitted, phase, lastGood }) {
  if (unhealthy.length === 0) return null;
  const adviceFor = (object) => ADVICE.find(([pattern]) => pattern.test(object.message))?.[1];
  const row = (object) => [
    objectName(object),
    fileOf(object.origin),
    [prose(object.message), el("p", { class: "advice" }, adviceFor(object))],
    podsButton(target, object),
  ];
  const mayStillCome = ["Installing", "Upgrading", "Paused"].includes(phase) && !unhealthy.some(adviceFor);
  const goBack = button(`Roll back to revision ${lastGood}…`, () => rollBack(target, lastGood), "small");
  const wayOut = remark(
    mayStillCome ? "If it does not become ready, " : "If the manifest is at fault, ",
    "correct the file and push",
    lastGood ? [", or go back to what worked: ", orCommand(target, "rollback", goBack, `moorline rollback ${target.name}`)] : ".",
  );
  return card(
    "Not ready",
    count(unhealthy.length + omitted.unhealthy, "object"),
    table("unhealthy", ["Object", "File", "Why", "Details"], unhealthy.map(row)),
    andMore(omitted.unhealthy, "They are under Objects."),
    wayOut,
  );
}

export function drawHolds(target, { holds, held, awaitsApproval, waits, omitted }) {
  const waiting = waits.length > 0 && card("Waiting", "", waits.map((text) => remark(prose(text))), andMore(omitted.waits, ""));
  if (held === 0 && !awaitsApproval) return waiting;
  const mayApprove = target.verbs.includes("approve");
  const row = (hold) => [objectName(hold), prose(hold.reason), mayApprove && holdButtons(target, hold)];
  const command = `moorline approve ${target.name}`;
  const hasDeletes = holds.some((hold) => !hold.write);
  const how = [
    `\`${command}\` lets ${awaitsApproval ? "the new revision" : "these steps"} go ahead.`,
    hasDeletes && `\`${command} --keep\` deletes nothing, and leaves the objects in the cluster, no longer managed.`,
    !mayApprove && "To do that here, you must be signed in with the right `approve`.",
  ];
  const buttons = mayApprove && [
    button(awaitsApproval ? "Review and approve…" : "Approve all…", () => approve(target), "small primary"),
    hasDeletes && button("Keep all…", () => approve(target, { keep: true }), "small"),
  ];
  return [
    card(
      "Waiting for approval",
      awaitsApproval ? "A new revision" : count(held, "step"),
      holds.length > 0 && table("holds", ["Object", "Reason", mayApprove ? "Decide" : ""], holds.map(row)),
      andMore(held - holds.length, "Approving lists them all first."),
      remark(how.filter(Boolean).map((text) => el("span", { class: "line" }, prose(text)))),
      buttons && remark(buttons),
    ),
    waiting,
  ];
}

function holdButtons(target, { group, kind, namespace, name, cluster, write }) {
  const typed = [group ? `${kind}.${group}` : kind, namespace, name].filter(Boolean).join("/");
  const objects = [cluster ? `${typed} on ${cluster}` : typed];
  const verb = write ? "Apply" : "Delete";
  return [
    button(`${verb}…`, () => approve(target, { objects }), "small", `${verb} ${typed}`),
    !write && button("Keep…", () => approve(target, { objects, keep: true }), "small", `Keep ${typed}`),
  ];
}
