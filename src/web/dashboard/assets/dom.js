// Every node is made here, and text enters the page only as text nodes.

const SVG = "http://www.w3.org/2000/svg";
// Control and direction characters could make a text read as another.
const DECEPTIVE = /[\u0000-\u0008\u000b-\u001f\u007f-\u009f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g;

const printable = (text) => String(text).replace(DECEPTIVE, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// A function among the attributes listens for the event of that name.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, printable(value));
  }
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false && child !== "") node.append(child instanceof Node ? child : printable(child));
  }
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);
export const byId = (id) => document.getElementById(id);

const drawn = new WeakMap();

const CONTROLS = "a, button, select, summary";
const identity = (control) => control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;

// Redraws only when `data` has changed, so that selections last. The focus and scroll positions are kept.
export function show(node, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(node) === key) return;
  drawn.set(node, key);
  const focused = node.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...node.querySelectorAll(".scrolls")].map((it) => [it.scrollLeft, it.scrollTop]);
  node.replaceChildren();
  fill(node, {}, [draw(data)]);
  node.querySelectorAll(".scrolls").forEach((it, at) => scrolled[at] && it.scrollTo(...scrolled[at]));
  if (focused) [...node.querySelectorAll(CONTROLS)].find((it) => identity(it) === focused)?.focus({ preventScroll: true });
}

// `label` tells a screen reader what one of many equal buttons is for.
export const button = (text, click, style = "", label = null) =>
  el("button", { class: `button ${style}`, type: "button", click, "aria-label": label }, text);

export const card = (title, note, ...body) =>
  el("section", { class: "card" }, el("header", {}, el("h2", {}, title), el("span", { class: "faint" }, note)), body);

export const table = (name, heads, rows) =>
  el(
    "table",
    { class: name },
    el("thead", {}, el("tr", {}, heads.map((head) => el("th", {}, head)))),
    el("tbody", {}, rows.map((cells) => el("tr", {}, cells.map((cell) => el("td", {}, cell))))),
  );

export const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
export const faint = (...text) => el("span", { class: "faint" }, text);
export const notice = (tone, text, ...more) => el("p", { class: `notice ${tone}` }, prose(text), more);
export const errorNotice = ({ message }) => notice("bad", message);
export const remark = (...text) => el("p", { class: "remark" }, text);
export const andMore = (number, where) => number > 0 && remark(`And ${number.toLocaleString("en")} more. `, prose(where));
export const sha = (commit) => (commit ? el("code", { class: "sha", title: commit }, commit.slice(0, 7)) : null);
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const objectName = ({ kind, namespace, name, cluster }) => [
  faint(`${kind} `),
  namespace && faint(`${namespace}/`),
  el("strong", {}, name),
  cluster && faint(` on ${cluster}`),
];

// Messages put commands between backticks.
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? el("code", {}, part) : part));

function elapsed(time) {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "m"] : seconds < 172800 ? [3600, "h"] : [86400, "d"];
  return Math.floor(seconds / size) + unit;
}

export const age = (time) => (time ? el("time", { datetime: time, title: time }, elapsed(time)) : null);

export function updateAges() {
  for (const node of document.querySelectorAll("time")) {
    const text = elapsed(node.dateTime);
    if (node.textContent !== text) node.textContent = text;
  }
}
