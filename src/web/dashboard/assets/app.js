// Routing, and keeping the page up to date.

import { SECOND, getIfChanged } from "./api.js";
import { byId, updateAges } from "./dom.js";
import { showProblems, showUser } from "./header.js";
import { onKey } from "./keyboard.js";
import { showOverview } from "./overview.js";
import { openRelease } from "./release.js";
import { linkTo, openedRelease, readAddress } from "./route.js";

// The list is served from the daemon's memory.
const PERIOD = SECOND;
const DEADLINE = 15 * SECOND;

let releaseList = null;
let releaseListTag = null;
let isPolling = false;
let lastAnswer = null;
// The release on show, if any.
let page = null;

// Nothing would say any more that a release has stopped being Ready.
function withdrawReady(message) {
  const markUnknown = (release) => (release.phase === "Ready" ? { ...release, phase: "Unknown", message } : release);
  releaseList = { ...releaseList, releases: releaseList.releases.map(markUnknown) };
  releaseListTag = null;
  draw();
  page?.forget();
}

async function poll() {
  if (isPolling || document.hidden) return;
  isPolling = true;
  try {
    const { body, tag } = await getIfChanged("releases", DEADLINE, releaseListTag);
    lastAnswer = new Date().toISOString().replace(/\.\d+/, "");
    if (body) {
      [releaseList, releaseListTag] = [body, tag];
      draw();
    }
    showProblems(releaseList.errors.map(({ message }) => message));
    showUser();
    page?.refresh(releaseList);
  } catch (error) {
    const silence = lastAnswer && `the daemon has not ${error.status ? "given the releases" : "answered"} since ${lastAnswer}`;
    if (silence) withdrawReady(silence);
    showProblems([silence ? `${silence} (${error.message})` : error.message], error.status === 401);
  } finally {
    isPolling = false;
  }
  updateAges();
}

function draw() {
  if (!releaseList) return;
  byId("dry-run").hidden = !releaseList.dryRun;
  byId("overview").hidden = page !== null;
  if (page) page.show(releaseList);
  else showOverview(releaseList);
}

function navigate() {
  readAddress();
  const [left, name] = [page?.name, openedRelease()];
  if (left !== name) document.querySelector("dialog")?.close();
  document.title = name ? `${name} · moorline` : "moorline";
  byId("release").hidden = !name;
  page = name ? openRelease(name) : null;
  draw();
  if (releaseListTag) page?.refresh(releaseList);
  const links = left && !name ? byId("overview").querySelectorAll(`a[href="${linkTo(left)}"]`) : [];
  [...links].find((link) => link.checkVisibility())?.focus();
}

addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", poll);
setInterval(poll, PERIOD);
navigate();
poll();
