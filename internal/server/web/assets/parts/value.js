// Values of settings, outputs and attributes.
import { html } from '../dom.js';

/** What the server puts in place of a value. */
export const STAND_INS = ['(sensitive)', '(known after apply)'];

/** @param {{of: unknown, quoted?: boolean}} props */
export function Value({ of, quoted }) {
  if (typeof of === 'string' && STAND_INS.includes(of)) return html`<span class="stand-in">${of.slice(1, -1)}</span>`;
  if (typeof of === 'string' && of && !quoted) return html`<code class="value">${of}</code>`;
  const line = JSON.stringify(of);
  return html`<code class="value">${line.length > 60 ? JSON.stringify(of, null, 2) : JSON.stringify(of, null, 1).replace(/\n */g, ' ')}</code>`;
}

/** A list of names and what they have; a pair with nothing is left out. @param {{pairs: [string, unknown][], code?: boolean}} props */
export const Pairs = ({ pairs, code }) => html`
  <dl class="pairs card">
    ${pairs.filter(([, value]) => value).map(([name, value]) => html`<div key=${name}><dt>${code ? html`<code>${name}</code>` : name}</dt><dd>${value}</dd></div>`)}
  </dl>`;
