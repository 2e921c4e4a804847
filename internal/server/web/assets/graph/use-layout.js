/** @import {Layout, Order} from './layout.js' */
import { useEffect, useMemo, useState } from '../dom.js';

const SCRIPT = '/assets/graph/worker.js';

/** @type {{trustedTypes?: {createPolicy: (name: string, rules: object) => {createScriptURL: (url: string) => string}}}} */
const { trustedTypes } = /** @type {object} */ (window);
const script = trustedTypes?.createPolicy('worker', { createScriptURL: () => SCRIPT }).createScriptURL(SCRIPT) ?? SCRIPT;

/**
 * Has a worker lay a graph out. The last layout stays until the next is ready, and `of` says which order it answers.
 * @param {Order} [order]
 */
export function useLayout(order) {
  const [state, set] = useState(/** @type {{layout?: Layout, of?: Order, error?: Error}} */ ({}));
  const [tries, setTries] = useState(0);
  const { worker, asked } = useMemo(() => ({ worker: new Worker(script, { type: 'module' }), asked: /** @type {Order[]} */ ([]) }), [tries]);
  useEffect(() => {
    worker.onmessage = ({ data }) => set({ layout: data, of: asked.shift() });
    worker.onerror = (event) => set({ error: new Error(event.message || 'The layout could not be loaded.') });
    return () => worker.terminate();
  }, [worker]);
  useEffect(() => {
    if (!order) return;
    asked.push(order);
    worker.postMessage(order);
  }, [order, worker]);
  return { ...state, reload: () => setTries(tries + 1) };
}
