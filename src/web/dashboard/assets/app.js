// Routing, the keyboard, and keeping the page up to date.

import { byId, notice, show, updateAges } from "./dom.js";
import { showOverview } from "./overview.js";
import { openRelease, showDetail, showListed, showPending } from "./release.js";
import { linkTo } from "./state.js";

const SECOND = 1000;
// The release list is served from memory. The other two ask the cluster, and are reread when the list changes.
const PERIODS = { releaseList: SECOND, detail: 5 * SECOND, diff: 60 * SECOND };
const DEADLINES = { releaseList: 15 * SECOND, detail: 40 * SECOND, diff: 130 * SECOND };
const BLANK_DETAIL = { inventory: [], revisions: [], holds: [], drift: [], repairs: [] };
const NOTHING_PENDING = ["Ready", "Unknown", "Degraded", "Installing", "Upgrading", "Paused", "Skipped", "Uninstalled"];

let releaseList = null;
let releaseListTag = null;
let isPolling = false;
let lastAnswer = null;
// The release on show, and when each of its parts was last asked for.
let page = null;

async function request(path, deadline, headers = {}) {
  // Relative, for a proxy that adds a prefix; and without a login, which fetch would refuse.
  const url = new URL(`api/v1/releases${path}`, location.origin + location.pathname);
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(deadline) });
  if (response.ok || response.status === 304) return response;
  const body = await response.json().catch(() => null);
  throw new Error(body?.errors?.[0]?.message ?? `the server answered ${response.status}`);
}

function reason(error) {
  if (error.name === "TimeoutError") return "the daemon did not answer in time";
  return error instanceof TypeError ? "the daemon cannot be reached" : error.message;
}

// Without the daemon nothing would say that a release has stopped being Ready.
function withdrawReady(message) {
  const markUnknown = (release) => (release.phase === "Ready" ? { ...release, phase: "Unknown", message } : release);
  releaseList = { ...releaseList, releases: releaseList.releases.map(markUnknown) };
  releaseListTag = null;
  draw();
  if (!page) return;
  delete page.detail;
  showDetail({ ...BLANK_DETAIL, errors: [] });
}

function showLink(problem) {
  byId("link").className = `link ${problem ? "bad" : "good"}`;
  show(byId("link"), !problem, () => (problem ? "Not live" : "Live"));
  const messages = problem ? [`What is shown may be out of date: ${problem}`] : releaseList.errors.map((it) => it.message);
  show(byId("errors"), messages, () => messages.map((message) => notice("bad", message)));
}

async function poll() {
  if (isPolling || document.hidden) return;
  isPolling = true;
  try {
    const response = await request("", DEADLINES.releaseList, releaseListTag ? { "If-None-Match": releaseListTag } : {});
    if (response.ok) {
      releaseList = await response.json();
      releaseListTag = response.headers.get("ETag");
      draw();
    }
    lastAnswer = new Date().toISOString().replace(/\.\d+/, "");
    showLink(null);
    refreshPage();
  } catch (error) {
    const silence = lastAnswer && `the daemon has not answered since ${lastAnswer}`;
    if (silence) withdrawReady(silence);
    showLink(silence ? `${silence} (${reason(error)})` : reason(error));
  }
  updateAges();
  isPolling = false;
}

function draw() {
  if (!releaseList) return;
  byId("dry-run").hidden = !releaseList.dryRun;
  byId("overview").hidden = page !== null;
  if (page) showListed(page.name, releaseList);
  else showOverview(releaseList);
}

function refreshPage() {
  const release = page && releaseList?.releases.find(({ name }) => name === page.name);
  if (!release) return;
  const repository = releaseList.repositories.find(({ name }) => release.name.startsWith(`${name}/`));
  const version = JSON.stringify([release, repository?.commit]);
  const failed = (error) => ({ errors: [{ message: reason(error) }] });
  refreshPart("detail", "", version, showDetail, (error) => ({ ...BLANK_DETAIL, ...failed(error) }));
  if (NOTHING_PENDING.includes(release.phase) && !release.held && !releaseList.dryRun) {
    delete page.diff;
    showPending(null);
  } else {
    if (!page.diff) showPending({});
    refreshPart("diff", "/diff", version, showPending, (error) => ({ releases: [], ...failed(error) }));
  }
}

async function refreshPart(part, suffix, version, present, explain) {
  const last = page[part];
  if (last && (last.isBusy || (last.version === version && Date.now() - last.time < PERIODS[part]))) return;
  const asked = (page[part] = { version, isBusy: true });
  const answer = await request(`/${page.name}${suffix}`, DEADLINES[part]).then((it) => it.json()).catch(explain);
  Object.assign(asked, { isBusy: false, time: Date.now() });
  if (page?.[part] === asked) present(answer);
}

function navigate() {
  const left = page?.name;
  const name = location.hash.match(/^#\/releases\/([a-z0-9-]+\/[a-z0-9-]+)$/)?.[1];
  page = name ? { name } : null;
  document.title = name ? `${name} · moorline` : "moorline";
  byId("release").hidden = !name;
  if (name) {
    byId("overview").hidden = true;
    openRelease(name);
    scrollTo(0, 0);
  }
  draw();
  refreshPage();
  if (left && !name) byId("rows").querySelector(`a[href="${linkTo(left)}"]`)?.focus();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (page) {
    if (event.key === "Escape") location.hash = "#/";
    return;
  }
  const [filter, focused] = [byId("filter"), document.activeElement];
  const isInTable = focused === filter || byId("rows").contains(focused);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const links = () => [...byId("rows").querySelectorAll("tr:not([hidden]) a")];
  if (event.key === "/" && focused !== filter) {
    filter.focus();
    filter.select();
  } else if (event.key === "Enter" && focused === filter) {
    links()[0]?.click();
  } else if (step && isInTable) {
    const visible = links();
    (visible[visible.indexOf(focused) + step] ?? (step < 0 ? filter : focused)).focus();
  } else {
    return;
  }
  event.preventDefault();
}

addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", poll);
setInterval(poll, PERIODS.releaseList);
navigate();
poll();
