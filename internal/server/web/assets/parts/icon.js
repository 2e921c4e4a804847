// Line icons on a grid of 16. Each status has a shape of its own.
import { html } from '../dom.js';

const RING = 'M14.25 8a6.25 6.25 0 1 1-12.5 0 6.25 6.25 0 0 1 12.5 0';

/** @type {Record<string, string>} */
const SHAPES = {
  done: `${RING}M5.3 8.2l1.9 1.9 3.5-4`,
  failed: 'M5.4 1.75h5.2l3.65 3.65v5.2l-3.65 3.65H5.4L1.75 10.6V5.4zM6 6l4 4M10 6l-4 4',
  same: `${RING}M5.5 6.6h5M5.5 9.4h5`,
  changes: 'M3.5 2h9A1.5 1.5 0 0 1 14 3.5v9a1.5 1.5 0 0 1-1.5 1.5h-9A1.5 1.5 0 0 1 2 12.5v-9A1.5 1.5 0 0 1 3.5 2M8 4.6v4M6 6.6h4M6 11h4',
  deferred: 'M4 2h8M4 14h8M5 2v2.5L8 8l3-3.5V2M5 14v-2.5L8 8l3 3.5V14',
  queued: `${RING}M8 4.8V8l2.2 1.4`,
  running: 'M14.25 8A6.25 6.25 0 1 1 8 1.75',
  held: `${RING}M6.5 5.8v4.4M9.5 5.8v4.4`,
  blocked: `${RING}M3.7 3.7l8.6 8.6`,
  stopped: `${RING}M6.2 6.2h3.6v3.6H6.2z`,
  unknown: `${RING}M6.2 6.4a1.8 1.8 0 1 1 2.6 1.6c-.5.3-.8.6-.8 1.1M8 11.3v.01`,
  skipped: 'M3 4l4 4-4 4M9 4l4 4-4 4',
  none: RING,
  warning: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  drift: 'M2 6c2-2.5 4-2.5 6 0s4 2.5 6 0M2 11c2-2.5 4-2.5 6 0s4 2.5 6 0',
  orphan: 'M6.5 4.5l1-1a3.2 3.2 0 0 1 5 4.5l-1 1M9.5 11.5l-1 1a3.2 3.2 0 0 1-5-4.5l1-1M2 2l2 2M14 14l-2-2',
  trash: 'M2.5 4.5h11M6 4.5V2.5h4v2M4 4.5l.6 9h6.8l.6-9',
  asking: 'M3.5 14.5v-12h9l-2 3.25 2 3.25h-9',
  plus: 'M8 3v10M3 8h10',
  minus: 'M3 8h10',
  right: 'M6 3.5L10.5 8 6 12.5',
  down: 'M3.5 6L8 10.5 12.5 6',
  up: 'M3.5 10L8 5.5l4.5 4.5',
  search: 'M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.3 10.3L14 14',
  fit: 'M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4',
  expand: 'M4.5 6L8 2.5 11.5 6M4.5 10L8 13.5l3.5-3.5',
  collapse: 'M4.5 2.5L8 6l3.5-3.5M4.5 13.5L8 10l3.5 3.5',
  folder: 'M2 3.5h4l1.5 2H14v7.5H2z',
  follow: 'M8 2v8.5M4.5 7L8 10.5 11.5 7M3 13.5h10',
  save: 'M4 2h5.5L12.5 5v9H4zM8.25 6.5V11M6.5 9.5l1.75 1.75L10 9.5',
  eye: 'M1.5 8s2.3-4.5 6.5-4.5S14.5 8 14.5 8s-2.3 4.5-6.5 4.5S1.5 8 1.5 8M9.8 8a1.8 1.8 0 1 1-3.6 0 1.8 1.8 0 0 1 3.6 0',
  redo: 'M13.5 8a5.5 5.5 0 1 1-1.7-4M12.5 1.5v3h-3',
  more: 'M3 8h.5M7.75 8h.5M12.5 8h.5',
  graph: 'M1.5 6h4v4h-4zM10.5 2h4v4h-4zM10.5 10h4v4h-4zM5.5 8H8M10.5 4H8v8h2.5',
  lines: 'M2.5 4h11M2.5 8h11M2.5 12h7',
  theme: `${RING}M8 1.75v12.5M8 5l4.5-1M8 8.5l6-1.5M8 12l5.5-1.5`,
  critical: 'M8 2.5L13.5 8 8 13.5 2.5 8z',
};

/** @param {{name: string}} props */
export const Icon = ({ name }) => html`<svg class="icon icon-${name}" viewBox="0 0 16 16" aria-hidden="true"><path d=${SHAPES[name]} /></svg>`;
