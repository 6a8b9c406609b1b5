// From an object to its Pods, their Events and their logs.

import { get } from "./api.js";
import { openDialog } from "./dialog.js";
import { age, andMore, badge, button, count, el, errorNotice, faint, prose, remark, table } from "./dom.js";

const LINES = 500;

export const podsButton = (target, object) =>
  button("Pods and Events", () => openPods(target, object), "small", `Pods and Events of ${object.kind} ${object.name}`);

const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value != null));

async function openPods(target, { apiVersion, group, kind, namespace, name }) {
  const dialog = openDialog(`${kind} ${name}`);
  const ownGroup = apiVersion ? apiVersion.split("/").slice(0, -1).join("") : (group ?? "");
  async function load() {
    dialog.setBody(el("p", { class: "empty", role: "status" }, "Asking the cluster…"));
    try {
      const route = `releases/${target.name}/pods?${query({ group: ownGroup, kind, namespace, name })}`;
      const { events, pods, omitted, errors } = await get(route);
      dialog.setBody(
        errors.map(errorNotice),
        drawEvents(events),
        pods.length > 0 ? pods.map((pod) => drawPod(target, pod)) : remark("It has no Pods."),
        andMore(omitted, "Those that are not ready come first."),
      );
    } catch (error) {
      dialog.setBody(el("div", { role: "alert" }, errorNotice(error)));
    }
  }
  dialog.setButtons("Close", button("Read again", load));
  load();
}

function drawEvents(events) {
  const row = ({ type, reason, message, count, time }) => [
    badge(type === "Warning" ? "wary plain" : "idle plain", reason ?? "Event"),
    [message, count > 1 && faint(` (${count} times)`)],
    faint(age(time)),
  ];
  return events.length > 0 && table("events", ["Event", "Message", "Age"], events.map(row));
}

function drawPod(target, pod) {
  const log = el("div", { "aria-live": "polite" });
  const logButton = (text, container, previous) =>
    button(text, () => showLog(log, target, pod, container, previous), "small", `${text} of ${container} in ${pod.name}`);
  const container = ({ name, restarts }) => [
    el("strong", {}, name),
    restarts > 0 && faint(count(restarts, "restart")),
    target.verbs.includes("logs") && [logButton("Log", name, false), restarts > 0 && logButton("Log before the restart", name, true)],
  ];
  return el(
    "section",
    { class: "pod" },
    el("header", {}, badge(pod.ready ? "good" : "bad", pod.ready ? "Ready" : "Not ready"), el("h3", {}, pod.name), faint(age(pod.created))),
    pod.message && el("p", {}, pod.message),
    pod.containers.map((it) => el("p", { class: "container" }, faint("Container"), container(it))),
    !target.verbs.includes("logs") && el("p", { class: "faint" }, prose("To read logs, you must be signed in with the right `logs`.")),
    log,
    drawEvents(pod.events),
  );
}

async function showLog(node, target, { namespace, name }, container, previous) {
  node.replaceChildren(remark("Reading…"));
  try {
    const route = `releases/${target.name}/logs?${query({ namespace, pod: name, container, previous, lines: LINES })}`;
    const { log, truncated } = await get(route);
    // Colour codes would otherwise show as escapes.
    const plain = log.replace(/\u001b\[[0-9;]*m/g, "").replaceAll("\r\n", "\n");
    const text = el("pre", { class: "log", tabindex: 0, "aria-live": "off" }, plain || "The log is empty.");
    const extent = truncated ? `The last ${LINES} lines are over 1 MiB, so the newest are cut off.` : `Up to the last ${LINES} lines of ${container}.`;
    node.replaceChildren(text, el("p", { class: "faint" }, extent));
    text.scrollTop = text.scrollHeight;
  } catch (error) {
    node.replaceChildren(errorNotice(error));
  }
}
