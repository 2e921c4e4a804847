// How statuses and actions look: always a shape and a word, besides the colour.
/** @import {Change, Preview, Result, RunBrief, Stack} from '../types.js' */
import { classes, html } from '../dom.js';
import { capital, few } from '../format.js';
import { stripped } from '../log/ansi.js';
import { Icon } from './icon.js';

/** Those of stacks, runs and deployments, the most pressing first. @type {Record<string, [tone: string, icon: string, word?: string]>} */
const LOOKS = {
  failed: ['bad', 'failed'],
  failing: ['bad', 'failed'],
  unknown: ['bad', 'unknown', 'Outcome unknown'],
  held: ['warn', 'held'],
  interrupted: ['warn', 'stopped'],
  running: ['busy', 'running'],
  stopping: ['warn', 'running'],
  awaiting_approval: ['warn', 'asking', 'Awaiting approval'],
  changes: ['warn', 'changes'],
  drifted: ['warn', 'drift'],
  drift_found: ['warn', 'drift', 'Drift found'],
  unchecked: ['warn', 'unknown', 'Drift check failed'],
  never_checked: ['plain', 'unknown', 'Never checked'],
  orphan: ['warn', 'orphan'],
  partial: ['warn', 'done', 'Applied in part'],
  deferred: ['later', 'deferred'],
  blocked: ['plain', 'blocked'],
  queued: ['plain', 'queued'],
  cancelled: ['plain', 'stopped'],
  undeployed: ['plain', 'none', 'Not applied'],
  external: ['plain', 'none'],
  removed: ['plain', 'trash'],
  destroyed: ['good', 'trash'],
  applied: ['good', 'done'],
  succeeded: ['good', 'done'],
  healthy: ['good', 'done'],
  unchanged: ['plain', 'same'],
  skipped: ['plain', 'skipped'],
  // These are of a forge's deliveries.
  delayed: ['warn', 'queued'],
  waiting: ['plain', 'queued'],
  done: ['good', 'done'],
  ignored: ['plain', 'skipped'],
};

const ORDER = Object.keys(LOOKS);

/** @param {string} status */
export function look(status) {
  const [tone, icon, word] = LOOKS[status] ?? ['plain', 'none'];
  return { tone, icon, word: word ?? capital(status) };
}

/** @param {number} n @param {string} status */
export const howMany = (n, status) => `${n.toLocaleString('en')} ${status === 'changes' ? 'with changes' : look(status).word.toLowerCase()}`;

/** @param {string} a @param {string} b */
export const byUrgency = (a, b) => ORDER.indexOf(a) - ORDER.indexOf(b);

/** Counts statuses, the most pressing first. @param {string[]} statuses */
export function tally(statuses) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const status of statuses) counts.set(status, (counts.get(status) ?? 0) + 1);
  return [...counts].sort(([a], [b]) => byUrgency(a, b));
}

/** @param {RunBrief} run */
export const hasEnded = (run) => ['succeeded', 'failed', 'cancelled'].includes(run.status);

/** @param {RunBrief} run */
export function runStatus(run) {
  if (run.stopping) return 'stopping';
  return run.drifted && run.status === 'succeeded' ? 'drift_found' : run.status;
}

/** @param {Stack} stack */
export function stackStatus(stack) {
  if (stack.running) return 'running';
  if (stack.status && stack.status !== 'applied') return stack.status;
  if (!stack.status && (stack.external || stack.removed)) return stack.external ? 'external' : 'removed';
  if (stack.orphan) return 'orphan';
  if (stack.drifted) return 'drifted';
  if (stack.failed_check) return 'unchecked';
  return stack.partial ? 'partial' : (stack.status ?? 'undeployed');
}

/** @param {Result} result */
export const resultStatus = (result) => (result.drift?.length && ['changes', 'unchanged'].includes(result.status) ? 'drifted' : result.status);

/** @param {{of: string, pill?: boolean, count?: number}} props */
export function Status({ of, pill, count }) {
  const { tone, icon, word } = look(of);
  return html`<span class="status ${tone} ${pill ? 'pill' : ''}"><${Icon} name=${icon} />${count === undefined ? word : howMany(count, of)}</span>`;
}

/** The most dangerous first. @type {Record<string, {tone: string, sign: string, past: string}>} */
export const ACTIONS = {
  delete: { tone: 'bad', sign: '−', past: 'deleted' },
  replace: { tone: 'bad', sign: '±', past: 'replaced' },
  update: { tone: 'warn', sign: '~', past: 'updated' },
  create: { tone: 'good', sign: '+', past: 'created' },
  import: { tone: 'busy', sign: '←', past: 'imported' },
  forget: { tone: 'plain', sign: '○', past: 'forgotten' },
  run: { tone: 'busy', sign: '›', past: 'run' },
};

/** @param {Change} change */
export const destroys = (change) => change.action === 'delete' || change.action === 'replace';

/** @param {Change[]} changes @param {boolean} done */
function counted(changes, done) {
  if (changes.some((c) => c.outcome)) return countedOutcomes(changes);
  return Object.entries(ACTIONS).flatMap(([action, { tone, past }]) => {
    const all = changes.filter((c) => c.action === action), tentative = all.filter((c) => c.tentative).length;
    return [
      { tone, n: all.length - tentative, words: done ? past : `to ${action}` },
      { tone, n: tentative, words: `may be ${past}` },
    ];
  }).filter(({ n }) => n);
}

/** @param {Result} result */
export const isDone = (result) => result.status === 'applied' || result.status === 'destroyed';

/** Says, for instance, "1 to delete, 2 to create". @param {Change[]} changes */
export const countInWords = (changes, done = false) => counted(changes, done).map(({ n, words }) => `${n} ${words}`).join(', ');

/** @param {{changes?: Change[], done?: boolean}} props */
export const Counts = ({ changes = [], done = false }) =>
  html`<span class="counts">${counted(changes, done).map(({ tone, n, words }) => html`<span class=${tone}><b>${n}</b> ${words}</span>`)}</span>`;

/** What became of a change. @type {Record<string, {tone: string, icon: string, word: string}>} */
const OUTCOMES = {
  done: { tone: 'good', icon: 'done', word: 'done' },
  failed: { tone: 'bad', icon: 'failed', word: 'failed' },
  rolled_back: { tone: 'warn', icon: 'redo', word: 'rolled back' },
  unknown: { tone: 'bad', icon: 'unknown', word: 'not known' },
  not_reached: { tone: 'plain', icon: 'none', word: 'not reached' },
};

/** @param {{of: Change}} props */
export function Outcome({ of }) {
  const { tone, icon, word } = OUTCOMES[of.outcome ?? ''] ?? {};
  return word && html`<span class="status outcome ${tone}"><${Icon} name=${icon} />${capital(word)}</span>`;
}

/** @param {Change[]} changes */
const countedOutcomes = (changes) => Object.entries(OUTCOMES)
  .map(([outcome, { tone, word }]) => ({ tone, n: changes.filter((c) => c.outcome === outcome).length, words: word })).filter(({ n }) => n);

/** Says, for instance, "replace" or "may replace". @param {Change} change */
export const actionInWords = ({ action, tentative }) => (tentative ? `may ${action}` : action);

/** @param {{of: Change}} props */
export const Action = ({ of }) => html`
  <span class=${classes('action', ACTIONS[of.action]?.tone, of.tentative && 'tentative')}>
    <b aria-hidden="true">${ACTIONS[of.action]?.sign}</b>${actionInWords(of)}
  </span>`;

/** Says, for instance, "incomplete preview: 1 may be replaced". @param {Preview} preview */
export function previewInWords({ complete, changes }) {
  if (complete) return `preview: ${countInWords(changes) || 'no changes'}`;
  return changes.length ? `incomplete preview: ${countInWords(changes)}` : 'incomplete preview';
}

/**
 * Returns an error in one line. That of a command ends with the last lines that it printed, of which the
 * last complaint, or else the very last, is likelier to say why than the first.
 * @param {string} error
 */
export function gistOf(error) {
  const text = stripped(error), [, exit, tail] = text.match(/^([^\n]*? (?:exited with status \d+|was ended by a signal \(.*?\))): (.*\n.*)$/s) ?? [];
  if (!exit) return text.split('\n')[0];
  const lines = tail.split('\n').map((line) => line.trim()).filter(Boolean);
  return `${lines.findLast((line) => /error|fatal|fail|denied|cannot|not found/i.test(line)) ?? lines.at(-1)} (${exit})`;
}

/** Turns db.host and db.port into "db (host, port)". @param {string[]} outputs */
function byStack(outputs) {
  /** @type {Map<string, string[]>} */
  const stacks = new Map();
  for (const output of outputs) {
    const [, stack = output, name = ''] = output.match(/^(.*)\.([^./:]*)$/s) ?? [];
    stacks.set(stack, [...(stacks.get(stack) ?? []), name].filter(Boolean));
  }
  return [...stacks].map(([stack, names]) => (names.length > 1 ? `${stack} (${few(names)})` : [stack, ...names].join('.')));
}

/** What a result has to say in one line, naming its folder's stacks by their own names. @param {Result} result */
export function remark(result) {
  const folder = result.address.replace(/:.*/s, '').replace(/[^/]*$/, '');
  /** @param {string[]} names */
  const near = (names) => few(names.map((name) => (name.startsWith(folder) ? name.slice(folder.length) : name)));
  const preview = result.preview && previewInWords(result.preview);
  if (result.waiting_for?.length && result.status !== 'held') {
    return [preview, `waits for ${near(byStack(result.waiting_for))}`].filter(Boolean).join('; ');
  }
  if (result.drift_unknown) return 'drift cannot be told from what is not applied yet';
  if (result.blocked_by?.length) return `blocked by ${near(result.blocked_by)}`;
  return result.error ? gistOf(result.error) : (preview ?? countInWords(result.changes ?? [], isDone(result)));
}
