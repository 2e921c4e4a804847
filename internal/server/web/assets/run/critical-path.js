/**
 * Returns the chain of turns that decided when a pass ended, the earliest first: the turn that ended last, the one of
 * its upstreams that ended last, and so on. A turn that is going on ends now.
 * @param {Map<string, {end?: number}>} turns
 * @param {Map<string, string[]>} after the stacks that each waits for
 */
export function criticalPath(turns, after) {
  /** @param {string} address */
  const end = (address) => turns.get(address)?.end ?? Infinity;
  /** @type {Set<string>} */
  const path = new Set();
  for (let among = [...turns.keys()]; among.length; ) {
    const last = among.reduce((a, b) => (end(b) >= end(a) ? b : a));
    path.add(last);
    among = (after.get(last) ?? []).filter((address) => turns.has(address) && !path.has(address));
  }
  return [...path].reverse();
}
