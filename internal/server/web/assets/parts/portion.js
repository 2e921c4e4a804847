// Long lists show a portion at a time.
import { html, useState } from '../dom.js';

/**
 * Returns the first of some items, and the button that adds more if there are any.
 * @template T @param {T[]} items @returns {[T[], unknown]}
 */
export function usePortion(items, size = 100) {
  const [shown, show] = useState(size);
  const left = items.length - shown;
  return [items.slice(0, shown), left > 0 && html`<button class="more" onClick=${() => show(shown * 3)}>Show more (${left.toLocaleString('en')} left)</button>`];
}
