// Panning and zooming. Panning is the browser's own scrolling, so keys, wheels and fingers all work.
/** @import {Point, Size} from './component.js' */
import { useLayoutEffect, useRef, useState } from '../dom.js';

export const MARGIN = 28;
const LEAST = 0.02, MOST = 2;
/** What is drawn changes once in so many pixels of scrolling, and reaches as far beyond the edges. */
const STRIDE = 200;

/** @param {Size} [whole] the size of the graph */
export function useCamera(whole) {
  const port = useRef(/** @type {HTMLElement | null} */ (null));
  const [view, setView] = useState({ left: 0, top: 0, width: 0, height: 0 });
  /** The point of the graph that is to be at a point of the screen. */
  const [aim, setAim] = useState(/** @type {{zoom: number, point?: Point, screen?: Point}} */ ({ zoom: 1 }));
  const { zoom } = aim;
  // A graph that is smaller than the screen is in its middle.
  const inset = { x: Math.max(MARGIN, (view.width - (whole?.width ?? 0) * zoom) / 2), y: Math.max(MARGIN, (view.height - (whole?.height ?? 0) * zoom) / 2) };

  const measure = () => {
    if (!port.current) return;
    const { scrollLeft, scrollTop, clientWidth: width, clientHeight: height } = port.current;
    const left = scrollLeft - (scrollLeft % STRIDE), top = scrollTop - (scrollTop % STRIDE);
    setView((old) => (old.left === left && old.top === top && old.width === width && old.height === height ? old : { left, top, width, height }));
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(/** @type {HTMLElement} */ (port.current));
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    const { point, screen } = aim;
    if (point && screen) port.current?.scrollTo(inset.x + point.x * zoom - screen.x, inset.y + point.y * zoom - screen.y);
    measure();
  }, [aim]);

  const middle = { x: view.width / 2, y: view.height / 2 };
  /** @param {Point} point @param {number} [to] the zoom @param {Point} [screen] */
  const look = (point, to = zoom, screen = middle) => setAim({ zoom: Math.min(MOST, Math.max(LEAST, to)), point, screen });
  /** @param {Point} point */
  const onScreen = ({ x, y }) => ({ x: inset.x + x * zoom - (port.current?.scrollLeft ?? 0), y: inset.y + y * zoom - (port.current?.scrollTop ?? 0) });
  /** @param {number} factor */
  const zoomBy = (factor, screen = middle) => {
    const origin = onScreen({ x: 0, y: 0 });
    look({ x: (screen.x - origin.x) / zoom, y: (screen.y - origin.y) / zoom }, zoom * factor, screen);
  };
  const fitting = whole ? Math.min(1, (view.width - 2 * MARGIN - 1) / whole.width, (view.height - 2 * MARGIN - 1) / whole.height) : 1;
  const fit = () => look({ x: 0, y: 0 }, fitting);

  /** @param {{clientX: number, clientY: number}[]} pointers */
  const between = (...pointers) => {
    const { left = 0, top = 0 } = port.current?.getBoundingClientRect() ?? {};
    return { x: pointers.reduce((sum, p) => sum + p.clientX, 0) / pointers.length - left, y: pointers.reduce((sum, p) => sum + p.clientY, 0) / pointers.length - top };
  };
  const spread = useRef(0);
  /** @param {TouchEvent} event */
  const pinch = (event) => {
    if (event.touches.length !== 2) return;
    const [a, b] = event.touches, now = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (event.cancelable) event.preventDefault();
    if (event.type === 'touchmove' && spread.current) zoomBy(now / spread.current, between(a, b));
    spread.current = now;
  };
  const handlers = {
    onScroll: measure,
    onTouchStart: pinch,
    onTouchMove: pinch,
    /** @param {WheelEvent} event */
    onWheel(event) {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomBy(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), between(event));
    },
    /** @param {KeyboardEvent} event */
    onKeyDown({ key, ctrlKey, metaKey }) {
      if (ctrlKey || metaKey) return;
      if (key === '+' || key === '=') zoomBy(1.25);
      else if (key === '-') zoomBy(0.8);
      else if (key === '0') fit();
    },
    /** @param {PointerEvent & {target: Element}} event */
    onPointerDown({ pointerType, button, pointerId, target }) {
      if (pointerType === 'mouse' && !button && target !== port.current && !target.closest('a, button')) port.current?.setPointerCapture(pointerId);
    },
    /** @param {PointerEvent} event */
    onPointerMove({ pointerId, movementX, movementY }) {
      if (port.current?.hasPointerCapture(pointerId)) port.current.scrollBy(-movementX, -movementY);
    },
  };
  /** The part of the graph that is to be drawn. */
  const visible = {
    x: (view.left - STRIDE - inset.x) / zoom, y: (view.top - STRIDE - inset.y) / zoom,
    width: (view.width + 3 * STRIDE) / zoom, height: (view.height + 3 * STRIDE) / zoom,
  };
  return { port, handlers, view, visible, zoom, inset, fitting, look, onScreen, zoomBy, fit };
}
