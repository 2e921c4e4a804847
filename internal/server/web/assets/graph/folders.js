// The graph as a tree of folders, and what of it shows when some are closed.
/** @import {Node} from './nodes.js' */

/**
 * @typedef {{id: string, name: string, folders: Folder[], stacks: string[], all: string[]}} Folder
 * @typedef {{id: string, name: string, closed?: boolean, children?: Item[]}} Item a stack, or a folder that is open or closed
 * @typedef {{from: string, to: string, outputs: string[], label: string}} Link
 */

/** Folders start open, a level at a time, as long as no more than this shows. */
const COMFORTABLE = 60;
/** So many instances of one for_each are gathered as if in a folder. */
const MANY_INSTANCES = 8;
const LONGEST_LABEL = 24;

/** Sorts addresses with team2 before team10. @param {Node[]} nodes */
const inOrder = (nodes) => nodes.map(({ address }) => [address.replace(/\d+/g, (n) => n.padStart(12, '0')), address]).sort(([a], [b]) => (a < b ? -1 : 1)).map(([, address]) => address);

/** A key, after a colon, may hold slashes. @param {string} address */
const blockOf = (address) => address.replace(/:.*/s, '');

/** A stack's name within its folder. @param {string} address */
export const nameOf = (address) => address.slice(blockOf(address).lastIndexOf('/') + 1);

/** Returns the top folder, every other by its id, and the ids of those around each stack. @param {Node[]} nodes */
export function treeOf(nodes) {
  /** @type {Folder} */
  const top = { id: '', name: '', folders: [], stacks: [], all: [] };
  /** @type {Map<string, Folder>} */ const folders = new Map();
  /** @type {Map<string, string[]>} */ const around = new Map();
  /** @type {Map<string, number>} */ const instances = new Map();
  for (const { address } of nodes) instances.set(blockOf(address), (instances.get(blockOf(address)) ?? 0) + 1);
  for (const address of inOrder(nodes)) {
    const names = blockOf(address).split('/'), block = names.pop(), ids = [];
    if ((instances.get(blockOf(address)) ?? 0) >= MANY_INSTANCES) names.push(`${block}:*`);
    let folder = top;
    for (const name of names) {
      const id = `${folder.id}${name}/`, inner = folders.get(id) ?? { id, name, folders: [], stacks: [], all: [] };
      if (!folders.has(id)) folder.folders.push(inner);
      folders.set(id, (folder = inner));
      folder.all.push(address);
      ids.push(id);
    }
    folder.stacks.push(address);
    around.set(address, ids);
  }
  return { top, folders, around };
}

/** @param {Folder} top */
export function openAtFirst(top) {
  /** @type {Set<string>} */
  const open = new Set();
  let showing = top.stacks.length + top.folders.length;
  for (let level = top.folders; level.length; level = level.flatMap((f) => f.folders)) {
    const alone = showing === 1;
    showing += level.reduce((n, f) => n + f.stacks.length + f.folders.length - 1, 0);
    if (showing > COMFORTABLE && !alone) break;
    for (const folder of level) open.add(folder.id);
  }
  return open;
}

/** @param {string[]} outputs */
function labelOf(outputs) {
  for (let n = outputs.length; n > 0; n--) {
    const label = outputs.slice(0, n).join(', ') + (n < outputs.length ? ` +${outputs.length - n}` : '');
    if (label.length <= LONGEST_LABEL) return label;
  }
  return outputs.length ? `${outputs[0].slice(0, LONGEST_LABEL - 5)}…${outputs.length > 1 ? ` +${outputs.length - 1}` : ''}` : '';
}

/**
 * Returns what is to be laid out. A closed folder stands for its stacks, and has their edges.
 * @param {Node[]} nodes @param {ReturnType<typeof treeOf>} tree @param {(id: string) => boolean} isOpen
 */
export function outline(nodes, { top, around }, isOpen) {
  /** @param {Folder} folder @returns {Item[]} */
  const itemsOf = (folder) => [
    ...folder.stacks.map((id) => ({ id, name: nameOf(id) })),
    ...folder.folders.map((f) => (isOpen(f.id) ? { id: f.id, name: f.name, children: itemsOf(f) } : { id: f.id, name: f.name, closed: true })),
  ];
  /** @param {string} address */
  const shownAs = (address) => around.get(address)?.find((id) => !isOpen(id)) ?? address;
  /** @type {Map<string, {from: string, to: string, outputs: Set<string>}>} */
  const merged = new Map();
  for (const node of nodes) {
    for (const edge of node.edges) {
      const from = shownAs(edge.from), to = shownAs(node.address), key = `${from}\n${to}`;
      if (from === to || !around.has(edge.from)) continue;
      if (!merged.has(key)) merged.set(key, { from, to, outputs: new Set() });
      for (const output of edge.outputs) merged.get(key)?.outputs.add(output);
    }
  }
  const links = [...merged.values()].map(({ from, to, outputs }) => ({ from, to, outputs: [...outputs], label: labelOf([...outputs]) }));
  return { items: itemsOf(top), links };
}
