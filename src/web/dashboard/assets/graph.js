// Releases in columns, each to the right of all that it depends on.

import { svg } from "./dom.js";
import { linkTo, toneOf, words } from "./state.js";

const [WIDTH, HEIGHT, COLUMN_GAP, ROW_GAP, MARGIN] = [168, 44, 64, 12, 4];
// An edge that skips a column gets its own row in that column, so that it passes behind no release.
const [EDGE_ROW_HEIGHT, MAX_EDGE_ROWS] = [4, 500];
// Beyond this the table is the quicker way for a keyboard.
const MOST_TAB_STOPS = 30;

// The releases of `wanted` that have an edge, and their direct neighbours.
export function neighbourhood(releases, wanted) {
  const known = new Map(releases.map((release) => [release.name, release]));
  const edges = releases
    .flatMap(({ name, dependsOn }) => dependsOn.map((needed) => [needed, name]))
    .filter((edge) => edge.some(wanted));
  const nodes = [...new Set(edges.flat())].sort().map((name) => {
    const release = known.get(name) ?? { phase: "Missing" };
    return { name, phase: release.phase, tone: toneOf(release) };
  });
  return { nodes, edges };
}

// A walk back from each release through all that it needs. An edge that closes a cycle does not count.
function assignColumns(nodes, edges) {
  const needs = new Map(nodes.map((node) => [node, []]));
  for (const [from, to] of edges) needs.get(to).push(from);
  const [entered, placed] = [new Set(), new Set()];
  const stack = nodes.toReversed();
  while (stack.length > 0) {
    const node = stack.at(-1);
    if (entered.has(node)) {
      stack.pop();
      if (placed.has(node)) continue;
      node.column = Math.max(0, ...needs.get(node).filter((it) => placed.has(it)).map((it) => it.column + 1));
      placed.add(node);
    } else {
      entered.add(node);
      stack.push(...needs.get(node).filter((it) => !entered.has(it)));
    }
  }
}

function route(edges) {
  let edgeRows = 0;
  return edges.map(([from, to]) => {
    const stops = [from];
    for (let column = from.column + 1; column < to.column && edgeRows < MAX_EDGE_ROWS; column++, edgeRows++) {
      stops.push({ column, height: EDGE_ROW_HEIGHT, before: [stops.at(-1)] });
    }
    to.before.push(stops.at(-1));
    return [...stops, to];
  });
}

// Each stop lies as near as it can to the middle of what leads to it.
function assignRows(stops) {
  const columns = [];
  for (const stop of stops) (columns[stop.column] ??= []).push(stop);
  columns.forEach((column) => {
    for (const stop of column) {
      stop.wish = stop.before.reduce((sum, other) => sum + (other.y ?? 0), 0) / (stop.before.length || 1);
    }
    column.sort((a, b) => a.wish - b.wish);
    let free = MARGIN;
    for (const stop of column) {
      stop.x = MARGIN + stop.column * (WIDTH + COLUMN_GAP);
      stop.y = Math.max(free + stop.height / 2, stop.wish);
      free = stop.y + stop.height / 2 + ROW_GAP;
    }
  });
}

function drawEdge(stops, marker) {
  const legs = stops.slice(1).map((to, at) => {
    const [from, bend] = [stops[at], COLUMN_GAP / 2];
    return `H${from.x + WIDTH} C${from.x + WIDTH + bend},${from.y} ${to.x - bend},${to.y} ${to.x - 6},${to.y}`;
  });
  const d = `M${stops[0].x + WIDTH},${stops[0].y} ${legs.join(" ")}`;
  return svg("path", { class: "edge", d, "marker-end": `url(#${marker})` });
}

const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function drawNode({ name, phase, tone, x, y }, isCurrent, tabindex) {
  const [repository, release] = name.split("/");
  return svg(
    "a",
    { href: linkTo(name), class: `node ${tone}`, tabindex, "aria-current": isCurrent ? "page" : null },
    svg(
      "g",
      { transform: `translate(${x},${y - HEIGHT / 2})` },
      svg("rect", { width: WIDTH, height: HEIGHT, rx: 9 }),
      svg("circle", { cx: 16, cy: HEIGHT / 2, r: 4.5 }),
      svg("text", { x: 30, y: 19 }, clip(release, 17)),
      svg("text", { x: 30, y: 34, class: "small" }, clip(`${words(phase)} · ${repository}`, 23)),
    ),
    svg("title", {}, `${name}: ${words(phase)}`),
  );
}

export function drawGraph(graph, current) {
  const nodes = graph.nodes.map((node) => ({ ...node, height: HEIGHT, before: [] }));
  const named = new Map(nodes.map((node) => [node.name, node]));
  const edges = graph.edges.map((edge) => edge.map((name) => named.get(name)));
  assignColumns(nodes, edges);
  const routes = route(edges);
  const stops = [...new Set([...nodes, ...routes.flat()])];
  assignRows(stops);
  const extent = (reach) => stops.reduce((most, stop) => Math.max(most, reach(stop)), 0) + MARGIN;
  const tabindex = nodes.length > MOST_TAB_STOPS ? -1 : null;
  // A marker in the other, hidden graph would not be drawn.
  const id = current ? "release-arrow" : "overview-arrow";
  const arrow = { id, viewBox: "0 0 8 8", refX: 3, refY: 4, markerWidth: 5.5, markerHeight: 5.5, orient: "auto" };
  return svg(
    "svg",
    {
      width: extent((stop) => stop.x + WIDTH),
      height: extent((stop) => stop.y + stop.height / 2),
      role: "group",
      "aria-label": "Dependency graph",
    },
    svg("marker", arrow, svg("path", { d: "M0,0 8,4 0,8z" })),
    routes.map((stops) => drawEdge(stops, id)),
    nodes.map((node) => drawNode(node, node.name === current, tabindex)),
  );
}
