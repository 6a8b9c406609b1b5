// A release's revisions, and what people have asked of it.

import { rollBack } from "./actions.js";
import { age, badge, button, card, el, faint, sha, table } from "./dom.js";
import { words } from "./state.js";

const OUTCOMES = { deployed: "good", pending: "busy", failed: "bad", rolledBack: "wary" };

export function drawHistory(target, revisions) {
  const mayRollBack = target.verbs.includes("rollback");
  const goBack = (number) => button("Roll back…", () => rollBack(target, number), "small", `Roll back to revision ${number}`);
  const row = (revision) => [
    [el("strong", {}, revision.revision), " ", revision.inForce && badge("busy plain", "in force")],
    badge(OUTCOMES[revision.outcome] ?? "idle", words(revision.outcome).replace(/^./, (it) => it.toUpperCase())),
    [sha(revision.commit), revision.subject, revision.source && faint(` ${revision.source.version}`)],
    [faint(revision.author), revision.by && el("p", {}, faint("put in force by "), revision.by)],
    faint(age(revision.time)),
    mayRollBack && !revision.inForce && goBack(revision.revision),
  ];
  const heads = ["Revision", "Outcome", "Commit", "Author", "Age", mayRollBack ? "Restore" : ""];
  return revisions.length > 0 && card("History", "", table("history", heads, revisions.toReversed().map(row)));
}

export function drawRequests(requests) {
  const row = ({ action, revision, keep, by, reason, time }) => [
    el("code", {}, action, revision && ` ${revision}`, keep && " --keep"),
    by,
    reason,
    faint(age(time)),
  ];
  const rows = table("requests", ["Request", "By", "Reason", "Age"], requests.toReversed().map(row));
  return requests.length > 0 && card("Requests", "The newest from signed-in users", rows);
}
