// Places a graph. Each folder is laid out by itself, and so is each connected part of it: many small layouts take far
// less time than one large one, and parts of the same shape share theirs.
/** @import {Arc, Door, Placed, Point, Size} from './component.js' */
/** @import {Item, Link} from './folders.js' */
import { costOf, GAP, inColumns, withDagre } from './component.js';

/**
 * @typedef {Point & Size & {id: string, name: string, type: 'stack' | 'closed' | 'open'}} Box
 * @typedef {Point & Size & Link & {path: string, tip: string, at: Point}} Wire with its bounds, and where its label is
 * @typedef {Size & {boxes: Box[], wires: Wire[]}} Layout
 * @typedef {{items: Item[], links: Link[], down: boolean, aspect: number}} Order down is for a narrow screen
 */

const NODE = { width: 232, height: 78 }, PADDING = 16, TITLE = 38, LETTER = 6.7, TIP = 7;
/** The most that dagre is given in one part, and in all. */
const PART_COST = 250, TOTAL_COST = 400;
/** A node that feeds more than this reads best at the top of plain columns: dagre would put it in the middle, out of view. */
const WIDEST_FAN = 16;

/** @param {number} count @param {Arc[]} arcs @returns {number[][]} */
function connectedParts(count, arcs) {
  const leader = Array.from({ length: count }, (_, i) => i);
  /** @param {number} i */
  const find = (i) => {
    while (leader[i] !== i) i = leader[i] = leader[leader[i]];
    return i;
  };
  for (const { from, to } of arcs) leader[find(from)] = find(to);
  const parts = new Map();
  leader.forEach((_, i) => (parts.get(find(i)) ?? parts.set(find(i), []).get(find(i))).push(i));
  return [...parts.values()];
}

/** Puts parts in rows, so that the whole has about the shape of the screen. @param {Size[]} parts @param {number} aspect */
function pack(parts, aspect) {
  const area = parts.reduce((sum, p) => sum + (p.width + GAP) * (p.height + GAP), 0);
  const limit = Math.min(Math.sqrt(area * aspect), aspect * 1400);
  let x = 0, y = 0, width = 0, height = 0;
  const corners = parts.map((part) => {
    if (x && x + part.width > (aspect && Math.max(limit, width))) [x, y] = [0, height + GAP];
    const corner = { x, y };
    [width, height] = [Math.max(width, x + part.width), Math.max(height, y + part.height)];
    x += part.width + GAP;
    return corner;
  });
  return { width, height, corners };
}

/** @type {(a: Point, b: Point) => Point} */
const plus = (a, b) => ({ x: a.x + b.x, y: a.y + b.y });

/** @param {Order} order @returns {Layout} */
export function layOut({ items, links, down, aspect }) {
  /** Turns what runs down into what runs to the right, and back. @type {(p: Point) => Point} */
  const turn = ({ x, y }) => (down ? { x: y, y: x } : { x, y });
  /** @type {(s: Size) => Size} */
  const turnSize = ({ width, height }) => (down ? { width: height, height: width } : { width, height });
  /** @param {Link} link */
  const labelSize = ({ label }) => (label ? { width: Math.ceil(label.length * LETTER) + 14, height: 20 } : { width: 0, height: 0 });

  /** @type {Map<string, Placed>} */
  const shapes = new Map();
  let budget = TOTAL_COST;
  /** @param {Size[]} sizes @param {Arc[]} arcs @param {Door[]} doors @returns {Placed} */
  function placePart(sizes, arcs, doors) {
    if (!arcs.length) return { ...sizes[0], corners: [{ x: 0, y: 0 }], routes: [] };
    const shape = JSON.stringify([sizes, arcs, doors]), known = shapes.get(shape);
    if (known) return known;
    const fans = sizes.map(() => 0), cost = costOf(sizes, arcs) + 2 * doors.length;
    const affordable = cost <= Math.min(PART_COST, budget) && arcs.every(({ from }) => ++fans[from] <= WIDEST_FAN);
    budget -= affordable ? cost : 0;
    const placed = affordable ? withDagre(sizes, arcs, doors) : inColumns(sizes, arcs);
    shapes.set(shape, placed);
    return placed;
  }

  // A link belongs to the innermost folder that has both its ends, where it joins two of that folder's items.
  /** @type {Map<string, number[]>} */
  const trails = new Map();
  /** @type {(items: Item[], trail: number[]) => void} */
  const index = (items, trail) => items.forEach((item, i) => (item.children ? index(item.children, [...trail, i]) : trails.set(item.id, [...trail, i])));
  index(items, []);
  /** @type {Map<string, (Arc & {link: Link})[]>} */
  const arcsIn = new Map();
  /** The way from an item to its folder's border, or back, for each item that a link leaves or enters the folder by. @type {Map<string, Point[]>} */
  const lanes = new Map();
  /** @param {number[]} trail @param {boolean} out */
  const laneOf = (trail, out) => `${trail.join()} ${out}`;
  /** @type {Map<Link, {leaves: string[], enters: string[]}>} */
  const passages = new Map();
  for (const link of links) {
    const from = trails.get(link.from) ?? [], to = trails.get(link.to) ?? [], depth = from.findIndex((i, d) => i !== to[d]), key = from.slice(0, depth).join();
    (arcsIn.get(key) ?? arcsIn.set(key, []).get(key))?.push({ from: from[depth], to: to[depth], ...turnSize(labelSize(link)), link });
    /** @param {number[]} trail @param {boolean} out */
    const crossed = (trail, out) => trail.slice(depth + 1).map((_, d) => laneOf(trail.slice(0, depth + d + 2), out));
    const leaves = crossed(from, true).reverse(), enters = crossed(to, false);
    passages.set(link, { leaves, enters });
    for (const lane of [...leaves, ...enters]) lanes.set(lane, []);
  }

  /** @type {Box[]} */ const boxes = [];
  /** @type {{link: Link, via: Point[], at: Point}[]} */ const routes = [];
  /** Returns a folder's size, and what draws it once its place is known. @type {(items: Item[], trail: number[]) => Size & {draw: (corner: Point) => void}} */
  function placeFolder(items, trail) {
    const inner = items.map((item, i) => item.children && placeFolder(item.children, [...trail, i]));
    const sizes = inner.map((folder) => (folder ? { width: folder.width + 2 * PADDING, height: folder.height + TITLE + PADDING } : NODE));
    const arcs = arcsIn.get(trail.join()) ?? [];
    const parts = connectedParts(items.length, arcs).sort((a, b) => Number(b.length > 1) - Number(a.length > 1)).map((members) => {
      const at = new Map(members.map((i, n) => [i, n])), own = members.length > 1 ? arcs.filter((arc) => at.has(arc.from)) : [];
      const doors = members.flatMap((i, node) => [true, false].filter((out) => lanes.has(laneOf([...trail, i], out))).map((out) => ({ node, out })));
      const placed = placePart(members.map((i) => turnSize(sizes[i])), own.map(({ from, to, width, height }) => ({ from: at.get(from) ?? 0, to: at.get(to) ?? 0, width, height })), doors);
      return { ...turnSize(placed), members, own, doors, placed };
    });
    // Parts that links leave or enter go abreast, so that none is in another's way, unless that makes too long a line.
    const abreast = parts.length <= (down ? 4 : 16) && parts.some((part) => part.doors.length);
    const { width, height, corners } = pack(parts, !abreast ? aspect : down ? Infinity : 0);
    /** @param {Point} origin */
    const draw = (origin) => parts.forEach(({ members, own, doors, placed }, p) => {
      /** @param {Point} point */
      const real = (point) => plus(plus(origin, corners[p]), turn(point));
      members.forEach((i, n) => {
        const corner = real(placed.corners[n]), { id, name, closed } = items[i];
        boxes.push({ id, name, type: inner[i] ? 'open' : closed ? 'closed' : 'stack', ...corner, ...sizes[i] });
        inner[i]?.draw(plus(corner, { x: PADDING, y: TITLE }));
      });
      doors.forEach(({ node, out }, n) => {
        const via = (placed.lanes?.[n] ?? []).map(real), border = turn(plus(origin, out ? { x: width + PADDING, y: height + PADDING } : { x: -PADDING, y: -TITLE })).x;
        const nearest = via.at(out ? -1 : 0) ?? (inner[members[node]] ? undefined : plus(real(placed.corners[node]), { x: NODE.width / 2, y: NODE.height / 2 }));
        const crossing = nearest ? [turn({ x: border, y: turn(nearest).y })] : [];
        lanes.set(laneOf([...trail, members[node]], out), out ? [...via, ...crossing] : [...crossing, ...via]);
      });
      own.forEach(({ link }, n) => routes.push({ link, via: placed.routes[n].via.map(real), at: real(placed.routes[n].label) }));
    });
    return { width, height, draw };
  }
  const whole = placeFolder(items, []);
  whole.draw({ x: 0, y: 0 });

  const byID = new Map(boxes.map((box) => [box.id, { ...turn(box), ...turnSize(box) }]));
  /** @param {number} x @param {number} y */
  const text = (x, y) => (down ? `${y.toFixed(1)} ${x.toFixed(1)}` : `${x.toFixed(1)} ${y.toFixed(1)}`);
  const wires = routes.map(({ link, via, at }) => {
    const [from, to] = /** @type {(Point & Size)[]} */ ([byID.get(link.from), byID.get(link.to)]);
    const way = to.x < from.x ? -1 : 1; // between folders that need each other, an edge runs backwards
    const end = { x: to.x + (way > 0 ? 0 : to.width), y: to.y + to.height / 2 };
    const { leaves = [], enters = [] } = (way > 0 && passages.get(link)) || {};
    /** @param {string[]} names */
    const along = (names) => names.flatMap((lane) => lanes.get(lane) ?? []);
    const points = [{ x: from.x + (way > 0 ? from.width : 0), y: from.y + from.height / 2 }, ...[...along(leaves), ...via, ...along(enters)].map(turn), { x: end.x - way * TIP, y: end.y }];
    const curves = points.slice(1).map(({ x, y }, i) => `C${text((points[i].x + x) / 2, points[i].y)} ${text((points[i].x + x) / 2, y)} ${text(x, y)}`);
    const xs = points.map((p) => turn(p).x), ys = points.map((p) => turn(p).y), x = Math.min(...xs), y = Math.min(...ys);
    return {
      ...link, at, x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y, path: `M${text(points[0].x, points[0].y)}${curves.join('')}`,
      tip: `M${text(end.x, end.y)}L${text(end.x - way * TIP, end.y - 4)}L${text(end.x - way * TIP, end.y + 4)}z`,
    };
  });
  return { width: whole.width, height: whole.height, boxes, wires };
}
