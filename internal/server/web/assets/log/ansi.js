// Terminal escape codes. Colours and weights are kept; every other code, links among them, is dropped.

/**
 * @typedef {{color?: string, background?: string, bold?: boolean, dim?: boolean, italic?: boolean, underline?: boolean}} Style
 * @typedef {{text: string, style: Style}} Span
 */

/** @type {Style} */
export const PLAIN = {};

const CONTROL = /[\x00-\x08\x0a-\x1f\x7f\u202a-\u202e\u2066-\u2069]/;
const CODE = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0a-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g;

/** @param {number} n one of the 256 */
function colour(n) {
  if (n < 16) return `var(--ansi-${n % 8})`;
  if (n >= 232) return rgb(Array(3).fill(8 + 10 * (n - 232)));
  return rgb([36, 6, 1].map((unit) => Math.floor((n - 16) / unit) % 6).map((level) => level && 55 + 40 * level));
}

/** @param {number[]} parts */
const rgb = (parts) => `rgb(${parts.map((part) => Math.min(255, part || 0)).join(' ')})`;

/** @type {Record<number, Style>} */
const SWITCHES = {
  1: { bold: true }, 2: { dim: true }, 3: { italic: true }, 4: { underline: true },
  22: { bold: false, dim: false }, 23: { italic: false }, 24: { underline: false }, 39: { color: '' }, 49: { background: '' },
};

/** @param {Style} style @param {string} parameters */
function restyle(style, parameters) {
  const codes = parameters.replace(/:2::/g, ':2:').split(/[;:]/).map(Number);
  while (codes.length) {
    const code = codes.shift() ?? 0, tens = Math.floor(code / 10), key = tens === 3 || tens === 9 ? 'color' : 'background';
    if (code === 0) style = PLAIN;
    else if (SWITCHES[code]) style = { ...style, ...SWITCHES[code] };
    else if (code === 38 || code === 48) style = { ...style, [key]: codes.shift() === 5 ? colour(codes.shift() || 0) : rgb(codes.splice(0, 3)) };
    else if ([3, 4, 9, 10].includes(tens) && code % 10 < 8) style = { ...style, [key]: colour(code % 10) };
  }
  return Object.values(style).some(Boolean) ? style : PLAIN;
}

/** Returns the style that a line leaves on, mostly without parsing it. @param {string} line @param {Style} style */
export function styleAfter(line, style) {
  const last = line.lastIndexOf('\x1b');
  if (last < 0) return style;
  return line.startsWith('[0m', last + 1) || line.startsWith('[m', last + 1) ? PLAIN : parse(line, style).style;
}

/** Returns what a tool printed, of any number of lines, without its codes. @param {string} text */
export const stripped = (text) => text.split('\n').map((line) => parse(line, PLAIN).text).join('\n');

/**
 * Returns a line's text, its spans if any has a style, and the style that it leaves on. What follows a carriage
 * return replaces what came before, as a progress bar intends.
 * @param {string} line @param {Style} style the one that the line before left on
 * @returns {{text: string, spans?: Span[], style: Style}}
 */
export function parse(line, style) {
  if (style === PLAIN && !CONTROL.test(line)) return { text: line, style };
  /** @type {Span[]} */
  let spans = [], from = 0, returned = false;
  /** @param {number} to */
  const keep = (to) => {
    if (to === from) return;
    if (returned) [spans, returned] = [[], false];
    spans.push({ text: line.slice(from, to), style });
  };
  for (const match of line.matchAll(CODE)) {
    keep(match.index);
    from = match.index + match[0].length;
    if (match[2] === 'm') style = restyle(style, match[1]);
    returned ||= match[0] === '\r';
  }
  keep(line.length);
  return { text: spans.map((span) => span.text).join(''), spans: spans.some((span) => span.style !== PLAIN) ? spans : undefined, style };
}
