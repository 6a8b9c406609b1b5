// The actions. Each shows what it will do, and is then sent with the digest of just that.

import { post } from "./api.js";
import { openDialog } from "./dialog.js";
import { drawReport, errorsOf } from "./diff.js";
import { button, el, errorNotice, notice, objectName, prose, remark, table } from "./dom.js";
import { toneOfPhase, words } from "./state.js";

const UNINSTALL_MODES = [
  ["Delete its objects. What holds data waits for approval.", {}],
  ["Delete its objects, also volume claims and Namespaces.", { approve: true }],
  ["Delete nothing, and only stop managing it.", { keep: true }],
];

// `detail` is absent for a whole fleet, and until it has been read.
export function drawActions(target, units, detail) {
  const some = (...phases) => units.some(({ phase }) => phases.includes(phase));
  const isStopped = detail?.suspension || detail?.pin || some("Suspended", "RolledBack", "Uninstalled");
  const isSuspended = detail?.inventory ? detail.suspension : units.every(({ phase }) => phase === "Suspended");
  const offered = [
    ["approve", some("Held") || units.some(({ held }) => held > 0), "Approve…", approve],
    ["refresh", true, "Refresh", refresh],
    ["suspend", !isSuspended, "Suspend…", suspend],
    ["suspend", isStopped, "Resume…", resume],
    ["rollback", detail?.lastGood !== null, "Roll back…", rollBack],
    ["uninstall", !units.every(({ phase }) => phase === "Uninstalled"), "Uninstall…", uninstall],
  ];
  const usable = offered.filter(([verb, applies]) => units.length > 0 && applies && target.verbs.includes(verb));
  return usable.map(([verb, , text, act]) => button(text, () => act(target), verb === "approve" ? "primary" : ""));
}

export function approve(target, options = {}) {
  const verb = options.keep ? "Keep" : "Approve";
  previewThenSend(openDialog(`${verb} in ${target.name}`), target, "approve", options, verb);
}

export function rollBack(target, revision) {
  const note = remark("It runs no hooks, and stays at that revision until it is resumed.");
  previewThenSend(openDialog(`Roll back ${target.name}`), target, "rollback", { revision }, "Roll back", note);
}

function uninstall(target) {
  const dialog = openDialog(`Uninstall ${target.name}`);
  const choice = ([text, options], at) => {
    const change = () => previewThenSend(dialog, target, "uninstall", options, "Uninstall", choices);
    return el("label", {}, el("input", { type: "radio", name: "mode", change, checked: at === 0 ? "" : null }), text);
  };
  const choices = el("div", { class: "choices", role: "radiogroup", "aria-label": "What to delete" }, UNINSTALL_MODES.map(choice));
  previewThenSend(dialog, target, "uninstall", {}, "Uninstall", choices);
}

function suspend(target) {
  const dialog = openDialog(`Suspend ${target.name}`);
  const submit = () => send(dialog, target, "suspend", { reason: reason.value.trim() || null });
  const reason = el("input", { id: "reason", maxlength: 250, keydown: (event) => event.key === "Enter" && submit() });
  const note = remark("Nothing is deployed, and no drift is repaired, until it is resumed.");
  dialog.setBody(note, el("label", { class: "field" }, "Reason", reason));
  dialog.setButtons("Cancel", button("Suspend", submit, "primary"));
  reason.focus();
}

function resume(target) {
  const dialog = openDialog(`Resume ${target.name}`);
  dialog.setBody(remark("This lifts a suspension and a rollback. What git says now is deployed, and changes made by hand are undone."));
  dialog.setButtons("Cancel", button("Resume", () => send(dialog, target, "resume", {}), "primary"));
}

const refresh = (target) => send(openDialog(`Refresh ${target.name}`), target, "refresh", {});

const call = ({ name }, action, options) =>
  post(`api/v1/releases/${name}/${action}`, options).catch(({ message }) => ({ releases: [], errors: [{ message }] }));

async function previewThenSend(dialog, target, action, options, verb, above) {
  const setBody = (...content) => {
    const focused = document.activeElement;
    dialog.setBody(above, content);
    if (focused.isConnected) focused.focus();
  };
  setBody(el("p", { class: "empty", role: "status" }, "Asking the cluster what this would do…"));
  dialog.setButtons("Cancel");
  dialog.latest = options;
  const preview = await call(target, action, { ...options, dryRun: true });
  // Other options were chosen meanwhile.
  if (dialog.latest !== options) return;
  if (!preview.seen) {
    setBody(el("div", { role: "alert" }, preview.errors.length > 0 ? preview.errors.map(errorNotice) : remark("Nothing is held.")));
    return dialog.setButtons("Close");
  }
  const holds = (preview.held ?? []).flatMap((release) => release.steps);
  const reasons = holds.length > 0 && table("reasons", ["Held", "Why"], holds.map((hold) => [objectName(hold), prose(hold.reason)]));
  const steps = drawReport(preview);
  const question = el("p", { class: "remark question", role: "status" }, preview.question);
  setBody(question, reasons, steps.length > 0 ? steps : remark("No object changes."));
  const destroys = preview.releases.some(({ steps }) => steps.some((step) => ["delete", "replace"].includes(step.action)));
  const confirm = () => send(dialog, target, action, { ...options, seen: preview.seen });
  dialog.setButtons("Cancel", button(verb, confirm, destroys ? "primary danger" : "primary"));
}

async function send(dialog, target, action, options) {
  const status = el("div", { role: "status" }, el("p", { class: "empty" }, "Working. It carries on if you close this."));
  dialog.setBody(status);
  dialog.setButtons("Close");
  const report = await call(target, action, options);
  const result = ({ name, phase, message }) => notice(toneOfPhase(phase), `${name} is ${words(phase).toLowerCase()}: ${message}`);
  const results = report.releases.filter((release) => release.errors.length === 0).map(result);
  const done = results.length + errorsOf(report).length === 0 && notice("good", "Done.");
  status.replaceChildren(el("div", { class: "result" }, done, results, drawReport(report)));
}
