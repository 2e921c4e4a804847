// Lays out one connected part of one folder, from left to right.
import { Graph, layout } from '../libraries/dagre/dagre.js';

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {{width: number, height: number}} Size
 * @typedef {Size & {from: number, to: number}} Arc between two of the sizes, with the size of its label
 * @typedef {{node: number, out: boolean}} Door a node with edges that leave the folder, or enter it
 * @typedef {Size & {corners: Point[], routes: {via: Point[], label: Point}[], lanes?: Point[][]}} Placed with a lane for each door
 */

export const GAP = 24;

/** Returns each node's column: one further than its furthest upstream. Folders may form cycles, which are cut. @param {number} count @param {Arc[]} arcs */
function ranksOf(count, arcs) {
  const ranks = Array(count).fill(0), waiting = Array(count).fill(0), next = ranks.map(() => /** @type {number[]} */ ([]));
  for (const { from, to } of arcs) {
    next[from].push(to);
    waiting[to]++;
  }
  const order = new Set(ranks.map((_, i) => i).filter((i) => !waiting[i])), done = new Set();
  for (let stuck = 0; done.size < count; order.add(stuck++)) {
    for (const i of order) {
      order.delete(i);
      if (done.has(i)) continue;
      done.add(i);
      for (const to of next[i].filter((to) => !done.has(to))) {
        ranks[to] = Math.max(ranks[to], ranks[i] + 1);
        if (!--waiting[to]) order.add(to);
      }
    }
  }
  return ranks;
}

/** Dagre's time grows faster than this: the nodes, and the columns that the arcs cross. @param {Size[]} sizes @param {Arc[]} arcs */
export function costOf(sizes, arcs) {
  const ranks = ranksOf(sizes.length, arcs);
  return arcs.reduce((cost, { from, to }) => cost + Math.abs(ranks[to] - ranks[from]), sizes.length);
}

/** @param {Size[]} sizes @param {Arc[]} arcs @param {Door[]} doors @returns {Placed} */
export function withDagre(sizes, arcs, doors) {
  const g = new Graph({ multigraph: true });
  g.setGraph({ rankdir: 'LR', nodesep: GAP, edgesep: 14, ranksep: 56 });
  sizes.forEach(({ width, height }, i) => g.setNode(`n${i}`, { width, height }));
  arcs.forEach(({ from, to, width, height }, i) => g.setEdge(`n${from}`, `n${to}`, { width: width || 1, height: height || 1, labelpos: 'c' }, `e${i}`));
  // A door's lane is an edge to a dot in the outermost column, so that it passes no node.
  const ranks = ranksOf(sizes.length, arcs), last = Math.max(...ranks);
  const ends = doors.map(({ node, out }, i) => {
    const minlen = out ? last - ranks[node] : ranks[node], ends = out ? { v: `n${node}`, w: `d${i}` } : { v: `d${i}`, w: `n${node}` };
    if (minlen) g.setNode(`d${i}`, { width: 1, height: 1 }).setEdge(ends, { minlen, weight: 0.1 });
    return minlen ? ends : undefined;
  });
  layout(g);
  const lanes = ends.map((ends, i) => {
    if (!ends) return [];
    const via = g.edge(ends).points.slice(1, -1), { x, y } = g.node(`d${i}`);
    return doors[i].out ? [...via, { x, y }] : [{ x, y }, ...via];
  });
  const corners = sizes.map(({ width, height }, i) => ({ x: g.node(`n${i}`).x - width / 2, y: g.node(`n${i}`).y - height / 2 }));
  const routes = arcs.map(({ from, to }, i) => {
    const { points, x, y } = g.edge(`n${from}`, `n${to}`, `e${i}`);
    return { via: points.slice(1, -1), label: { x, y } };
  });
  return { width: g.graph().width, height: g.graph().height, corners, routes, lanes };
}

/** For what would keep dagre busy for seconds: plain columns, each sorted by where its upstreams are. @param {Size[]} sizes @param {Arc[]} arcs @returns {Placed} */
export function inColumns(sizes, arcs) {
  const ranks = ranksOf(sizes.length, arcs), corners = sizes.map(() => ({ x: 0, y: 0 })), into = sizes.map(() => /** @type {Arc[]} */ ([]));
  for (const arc of arcs) into[arc.to].push(arc);
  /** @type {number[][]} */
  const columns = [];
  ranks.forEach((rank, i) => (columns[rank] ??= []).push(i));
  /** @param {number} i */
  const room = (i) => Math.max(sizes[i].height, into[i].reduce((sum, arc) => sum + arc.height, 0));
  let x = 0, height = 0;
  for (const column of columns.filter(Boolean)) {
    const pull = new Map(column.map((i) => [i, into[i].reduce((sum, arc) => sum + corners[arc.from].y, 0) / (into[i].length || 1)]));
    column.sort((a, b) => (pull.get(a) ?? 0) - (pull.get(b) ?? 0));
    if (x) x += 120 + column.flatMap((i) => into[i]).reduce((widest, arc) => Math.max(widest, arc.width), 0);
    let y = 0;
    for (const i of column) {
      corners[i] = { x, y: y + (room(i) - sizes[i].height) / 2 };
      y += room(i) + GAP;
    }
    x += column.reduce((widest, i) => Math.max(widest, sizes[i].width), 0);
    height = Math.max(height, y - GAP);
  }
  // A node's labels are stacked in front of it.
  const taken = sizes.map(() => 0);
  const routes = arcs.map(({ to, width, height }) => {
    const all = into[to].reduce((sum, arc) => sum + arc.height, 0);
    const label = { x: corners[to].x - 28 - width / 2, y: corners[to].y + (sizes[to].height - all + height) / 2 + taken[to] };
    taken[to] += height;
    return { via: width ? [label] : [], label };
  });
  return { width: x, height, corners, routes };
}
