// One line of a log.
/** @import {Line} from '../run/feed.js' */
/** @import {Style} from './ansi.js' */
import { classes, html } from '../dom.js';
import { PLAIN } from './ansi.js';

/** So much of a line is drawn; the saved log has it all. */
export const LONGEST = 4000;

/** @param {Style} style */
const css = ({ color, background, bold, dim, italic, underline }) => ({
  color, backgroundColor: background && `color-mix(in srgb, ${background} 35%, transparent)`,
  fontWeight: bold ? 700 : undefined, opacity: dim ? 0.7 : undefined, fontStyle: italic ? 'italic' : undefined, textDecoration: underline ? 'underline' : undefined,
});

/** Cuts spans where the matches start and end, since a match may cross a change of colour. @param {Line} line @param {RegExp} [pattern] */
function pieces({ text, spans = [{ text, style: PLAIN }] }, pattern) {
  const edges = pattern ? [...text.slice(0, LONGEST).matchAll(new RegExp(pattern, 'gi'))].flatMap((m) => [m.index, m.index + m[0].length]) : [];
  const views = [];
  let at = 0, edge = 0;
  for (const span of spans) {
    for (const end = Math.min(at + span.text.length, LONGEST); at < end; ) {
      while (edges[edge] <= at) edge++;
      const piece = text.slice(at, (at = Math.min(end, edges[edge] ?? end)));
      views.push(edge % 2 ? html`<mark>${piece}</mark>` : span.style === PLAIN ? piece : html`<span style=${css(span.style)}>${piece}</span>`);
    }
  }
  return text.length > LONGEST ? [...views, html`<span class="faint"> … (save the log for the rest)</span>`] : views;
}

/** @param {{line: Line, pattern?: RegExp, current: boolean, named: boolean}} props */
export const LogLine = ({ line, pattern, current, named }) => html`
  <div class=${classes('log-line', current && 'current')}>
    <time>${new Date(line.time).toTimeString().slice(0, 8)}</time>
    ${named && html`<span class="log-stack" title=${line.stack}>${line.stack}</span>`}
    <span class="log-text ${line.kind}">${pieces(line, pattern)}</span>
  </div>`;
