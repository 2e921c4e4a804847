// Draws only the lines that are in view, however many there are.
/** @import {View} from '../dom.js' */
import { html, useLayoutEffect, useRef, useState } from '../dom.js';

/** As in the style sheet. */
const ROW = 20;
const SPARE_ROWS = 20;
/** No browser makes an element much taller; beyond it, a pixel of scrolling moves further. */
const TALLEST = 8e6;

/**
 * @param {object} props
 * @param {number} props.count
 * @param {(i: number) => View} props.row
 * @param {boolean} props.following whether to stay at the end
 * @param {(following: boolean) => void} props.setFollowing
 * @param {{row: number}} [props.goal] a row to go to, whenever this is another object
 */
export function Scroller({ count, row, following, setFollowing, goal }) {
  const port = useRef(/** @type {HTMLElement | null} */ (null));
  const [view, setView] = useState({ top: 0, height: 0 });
  const tall = Math.min(count * ROW, TALLEST), end = Math.max(0, tall - view.height);
  const stretch = end ? (count * ROW - view.height) / end : 1, top = following ? end : Math.min(view.top, end);
  const measure = () => port.current && setView({ top: port.current.scrollTop, height: port.current.clientHeight });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(/** @type {HTMLElement} */ (port.current));
    return () => observer.disconnect();
  }, []);
  const seen = useRef(0);
  useLayoutEffect(() => {
    if (!following || !port.current) return;
    port.current.scrollTop = end;
    seen.current = port.current.scrollTop;
  }, [following, end]);
  useLayoutEffect(() => {
    if (!goal || !port.current) return;
    port.current.scrollTop = (goal.row * ROW - view.height / 2) / stretch;
    seen.current = port.current.scrollTop;
    measure();
    requestAnimationFrame(() => port.current?.querySelector('.current mark')?.scrollIntoView({ block: 'nearest', inline: 'nearest' }));
  }, [goal]);
  // Scrolling up lets go of the end, and scrolling down to it takes hold again.
  const scrolled = () => {
    const now = port.current?.scrollTop ?? 0, atEnd = now >= end - 2;
    if (now < seen.current && !atEnd) setFollowing(false);
    else if (now > seen.current && atEnd) setFollowing(true);
    seen.current = now;
    measure();
  };
  const first = Math.max(0, Math.floor((top * stretch) / ROW) - SPARE_ROWS), last = Math.min(count, Math.ceil((top * stretch + view.height) / ROW) + SPARE_ROWS);
  return html`
    <div class="log-port" ref=${port} tabindex="0" role="region" aria-label="Log" onScroll=${scrolled}>
      <div class="log-space" style=${{ height: `${tall}px` }}>
        <div class="log-rows" style=${{ top: `${top + first * ROW - top * stretch}px` }}>${Array.from({ length: last - first }, (_, i) => row(first + i))}</div>
      </div>
    </div>`;
}
