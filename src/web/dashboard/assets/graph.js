// Dependencies: all of a small graph, and of a large one a release with its neighbours.

import { byId, el, faint, remark, show, svg } from "./dom.js";
import { layOut } from "./layout.js";
import { changeList, linkTo, listSettings } from "./route.js";
import { byUrgency, label, mostUrgent, nameParts, toneOf, withoutCluster, words } from "./state.js";

// A graph with more is not drawn whole, and one side of a release shows no more.
const MOST_NODES = 24;
// As in style.css.
const FONT = 'Inter, system-ui, "Segoe UI", sans-serif';
const [TEXT_LEFT, TEXT_RIGHT, LINE_HEIGHT, PADDING] = [30, 14, 16, 6];
// Three columns of this many characters fit a laptop's screen.
const LONGEST_LINE = 28;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

// A fleet is one node, in the state of its most urgent unit.
function wholeGraph(releases) {
  const [nodes, edges] = [new Map(), []];
  for (const [name, units] of Map.groupBy(releases, (release) => withoutCluster(release.name))) {
    const { phase, held, drifted, declaredBy } = mostUrgent(units);
    nodes.set(name, { name, phase, held, drifted, declaredBy });
    for (const needed of new Set(units.flatMap((unit) => unit.dependsOn))) edges.push([needed, name]);
  }
  // It may not exist, or the user may not see it.
  for (const [name] of edges) if (!nodes.has(name)) nodes.set(name, { name, phase: "Missing" });
  return { nodes, edges };
}

const part = ({ nodes }, edges, omitted = 0) =>
  ({ nodes: [...new Set(edges.flat())].sort().map((name) => nodes.get(name)), edges, omitted });

function around(graph, name) {
  const side = (own) => {
    const neighbour = (edge) => graph.nodes.get(edge[1 - own]);
    return graph.edges.filter((edge) => edge[own] === name).toSorted((a, b) => byUrgency(neighbour(a), neighbour(b)));
  };
  const sides = [side(0), side(1)];
  const edges = sides.flatMap((all) => all.slice(0, MOST_NODES));
  return part(graph, edges, sides.flat().length - edges.length);
}

export const neighbourhood = (releases, name) => around(wholeGraph(releases), withoutCluster(name));

// `matching` is in order of urgency, so by default a large graph is focused on the release that most needs a look.
export function showGraph(releases, matching) {
  const graph = wholeGraph(releases);
  const [wanted, connected] = [new Set([...matching].map(withoutCluster)), new Set(graph.edges.flat())];
  const choices = [...wanted].filter((name) => connected.has(name));
  const whole = part(graph, graph.edges.filter((edge) => edge.some((name) => wanted.has(name))));
  const isSmall = whole.nodes.length <= MOST_NODES;
  const focus = choices.find((name) => name === listSettings().focus) ?? (isSmall ? null : choices[0]);
  const options = choices.toSorted().map((name) => [name, label(graph.nodes.get(name))]);
  if (byId("graph").children.length === 0) byId("graph").append(el("div"), el("div"));
  const [controls, picture] = byId("graph").children;
  show(controls, [options, focus, isSmall], () => options.length > 0 && drawChooser(options, focus, isSmall));
  show(picture, [focus, focus ? around(graph, focus) : whole], ([, shown]) => drawGraph(shown, focus));
}

function drawChooser(options, focus, canShowAll) {
  const change = (event) => changeList({ focus: event.target.value });
  const all = canShowAll && el("option", { value: "" }, "All releases");
  const select = el("select", { change, "aria-label": "Focus on" }, all, options.map(([value, text]) => el("option", { value }, text)));
  select.value = focus ?? "";
  return el("label", { class: "remark chooser" }, "Focus on", select, faint("Each release waits for those on its left"));
}

// No name is cut. A long one is broken after a dash, dot or slash.
function wrap(text) {
  const lines = [""];
  for (const word of text.split(/(?<=[-./])/)) {
    if (lines.at(-1) && lines.at(-1).length + word.length > LONGEST_LINE) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines;
}

function sized(release) {
  const [scope, own] = nameParts(release);
  const lines = [
    ...wrap(own).map((text) => ({ text, font: `600 13px ${FONT}` })),
    ...wrap(`${words(release.phase)} · ${scope}`).map((text) => ({ text, font: `11px ${FONT}`, style: "small" })),
  ];
  const widest = Math.max(100, ...lines.map(({ text, font }) => Object.assign(ruler, { font }).measureText(text).width));
  const [width, height] = [Math.ceil(TEXT_LEFT + widest + TEXT_RIGHT), lines.length * LINE_HEIGHT + 2 * PADDING];
  return { release, name: release.name, lines, width, height };
}

function drawNode({ release, lines, x, y, width, height }, isCurrent) {
  const drawLine = ({ text, style }, at) => svg("text", { x: TEXT_LEFT, y: PADDING + (at + 1) * LINE_HEIGHT - 4, class: style }, text);
  return svg(
    "a",
    { href: linkTo(release.name), class: `node ${toneOf(release)}`, "aria-current": isCurrent ? "page" : null },
    svg(
      "g",
      { transform: `translate(${x},${y - height / 2})` },
      svg("rect", { width, height, rx: 9 }),
      svg("circle", { cx: 16, cy: height / 2, r: 4.5 }),
      lines.map(drawLine),
    ),
  );
}

let drawings = 0;

export function drawGraph({ nodes, edges, omitted }, current) {
  if (edges.length === 0) return remark("No release that matches has a dependency.");
  const layout = layOut(nodes.map(sized), edges);
  // A marker in another, hidden graph would not be drawn.
  const id = `arrow-${drawings++}`;
  const arrow = { id, viewBox: "0 0 8 8", refX: 3, refY: 4, markerWidth: 5.5, markerHeight: 5.5, orient: "auto" };
  const picture = svg(
    "svg",
    { width: layout.width, height: layout.height, role: "group", "aria-label": "Dependency graph" },
    svg("marker", arrow, svg("path", { d: "M0,0 8,4 0,8z" })),
    layout.paths.map((d) => svg("path", { class: "edge", d, "marker-end": `url(#${id})` })),
    layout.nodes.map((node) => drawNode(node, node.name === current)),
  );
  const inWords = el("ul", { class: "unseen" }, edges.map(([needed, name]) => el("li", {}, `${name} waits for ${needed}`)));
  const rest = omitted > 0 && remark(`And ${omitted} more neighbours. Those in trouble are drawn first.`);
  return [el("div", { class: "graph scrolls" }, picture), inWords, rest];
}
