// Places a graph's nodes in columns, each to the right of all that it depends on.

const [COLUMN_GAP, ROW_GAP, MARGIN] = [64, 12, 4];
// An edge that skips a column gets its own row in that column, so that it passes behind no node.
const EDGE_ROW_HEIGHT = 4;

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

function route([from, to]) {
  const stops = [from];
  for (let column = from.column + 1; column < to.column; column++) {
    stops.push({ column, width: 0, height: EDGE_ROW_HEIGHT, before: [stops.at(-1)] });
  }
  to.before.push(stops.at(-1));
  return [...stops, to];
}

// A column is as wide as its widest node. Each stop lies as near as it can to the middle of what leads to it.
function place(stops) {
  const columns = [];
  for (const stop of stops) (columns[stop.column] ??= []).push(stop);
  let x = MARGIN;
  columns.forEach((column) => {
    for (const stop of column) {
      stop.wish = stop.before.reduce((sum, other) => sum + (other.y ?? 0), 0) / (stop.before.length || 1);
    }
    const width = Math.max(...column.map((stop) => stop.width));
    let free = MARGIN;
    for (const stop of column.toSorted((a, b) => a.wish - b.wish)) {
      Object.assign(stop, { x, width, y: Math.max(free + stop.height / 2, stop.wish) });
      free = stop.y + stop.height / 2 + ROW_GAP;
    }
    x += width + COLUMN_GAP;
  });
}

function pathOf(stops) {
  const legs = stops.slice(1).map((to, at) => {
    const [from, bend] = [stops[at], COLUMN_GAP / 2];
    const right = from.x + from.width;
    return `H${right} C${right + bend},${from.y} ${to.x - bend},${to.y} ${to.x - 6},${to.y}`;
  });
  return `M${stops[0].x + stops[0].width},${stops[0].y} ${legs.join(" ")}`;
}

// Each node has a `name`, a `width` and a `height`, and gets `x` and `y`. An edge is a pair of names.
export function layOut(given, namedEdges) {
  const nodes = given.map((node) => ({ ...node, before: [] }));
  const named = new Map(nodes.map((node) => [node.name, node]));
  const edges = namedEdges.map((edge) => edge.map((name) => named.get(name)));
  assignColumns(nodes, edges);
  const routes = edges.map(route);
  const stops = [...new Set([...nodes, ...routes.flat()])];
  place(stops);
  const extent = (reach) => Math.max(...stops.map(reach)) + MARGIN;
  const [width, height] = [extent((stop) => stop.x + stop.width), extent((stop) => stop.y + stop.height / 2)];
  return { nodes, paths: routes.map(pathOf), width, height };
}
