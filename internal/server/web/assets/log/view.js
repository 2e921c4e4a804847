// The log of a run, or of one of its stacks.
/** @import {Run} from '../types.js' */
/** @import {Feed, Line} from '../run/feed.js' */
import { html, useEffect, useMemo, useState } from '../dom.js';
import { plural } from '../format.js';
import { Icon } from '../parts/icon.js';
import { Search, stepped } from '../parts/search.js';
import { Empty } from '../parts/states.js';
import { hasEnded, look, resultStatus } from '../parts/status.js';
import { query, setQuery } from '../router.js';
import { LogLine } from './line.js';
import { Scroller } from './scroller.js';

/**
 * Returns what pick makes of the items of a list that only grows, looking at each item once for each set of keys.
 * @template T, U @param {T[]} items @param {(item: T, i: number) => U | undefined} pick @param {unknown[]} keys
 */
function usePicked(items, pick, keys) {
  const state = useMemo(() => ({ looked: 0, picked: /** @type {U[]} */ ([]) }), [items, ...keys]);
  for (; state.looked < items.length; state.looked++) {
    const picked = pick(items[state.looked], state.looked);
    if (picked !== undefined) state.picked.push(picked);
  }
  return state.picked;
}

/** @param {string} name @param {Line[]} lines */
function save(name, lines) {
  const href = URL.createObjectURL(new Blob(lines.map((line) => `${line.time} ${line.stack} ${line.text}\n`), { type: 'text/plain' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** @param {{run: Run, stack: string}} props */
const StackChoice = ({ run, stack }) => useMemo(() => html`
  <select aria-label="Stack" value=${stack} onChange=${(/** @type {{currentTarget: HTMLSelectElement}} */ e) => setQuery({ stack: e.currentTarget.value })}>
    <option value="">All stacks</option>
    ${run.stacks.map((s) => html`<option key=${s.address} value=${s.address}>${s.address} (${look(resultStatus(s)).word.toLowerCase()})</option>`)}
  </select>`, [run, stack]);

/** @param {{run: Run, feed: Feed}} props */
export function Logs({ run, feed }) {
  const [, redraw] = useState({});
  useEffect(() => {
    redraw({});
    return feed.onLines(() => redraw({}));
  }, [feed]);
  const stack = query('stack'), text = query('q'), verbose = Boolean(query('verbose'));
  const pattern = useMemo(() => (text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'i') : undefined), [text]);
  const lines = usePicked(feed.lines, (line) => ((!stack || line.stack === stack) && (verbose || line.kind !== 'debug') ? line : undefined), [stack, verbose]);
  const matches = usePicked(lines, (line, i) => (pattern?.test(line.text) ? i : undefined), [pattern]);
  const [following, setFollowing] = useState(true);
  const [reached, reach] = useState(/** @type {{row: number, at: number, among: number[]} | undefined} */ (undefined));
  const goal = reached?.among === matches ? reached : undefined;
  /** @param {number} by */
  const step = (by) => {
    if (!matches.length) return;
    const at = stepped(goal?.at ?? -1, by, matches.length);
    setFollowing(false);
    reach({ at, row: matches[at], among: matches });
  };
  const named = !stack && run.stacks.length > 1, widest = run.stacks.reduce((n, s) => Math.max(n, s.address.length), 0);
  /** @param {number} i */
  const row = (i) => html`<${LogLine} key=${i} line=${lines[i]} pattern=${pattern} current=${i === goal?.row} named=${named} />`;
  return html`
    <section class="card log fill" style=${{ '--stack-width': `${widest}ch` }}>
      <div class="toolbar">
        <${StackChoice} run=${run} stack=${stack} />
        <${Search} label="Search the log" found=${matches.length} at=${goal?.at} step=${step} />
        <span class="log-count muted">${plural(lines.length, 'line')}</span>
        <button aria-pressed=${verbose} title="Show all that the tools print" onClick=${() => setQuery({ verbose: verbose ? '' : '1' })}>Verbose</button>
        <button aria-pressed=${following} onClick=${() => setFollowing(!following)}><${Icon} name="follow" />Follow</button>
        <button class="square" title="Save as a file" aria-label="Save as a file" onClick=${() => save(`${run.id}.log`, lines)}><${Icon} name="save" /></button>
      </div>
      ${lines.length ? html`<${Scroller} key=${stack} count=${lines.length} row=${row} following=${following} setFollowing=${setFollowing} goal=${goal} />`
        : feed.complete ? html`<${Empty} icon="lines" title="Nothing was printed" />`
        : html`<${Empty} icon="running" title=${hasEnded(run) ? 'Loading the log' : 'Waiting for output'} />`}
    </section>`;
}
