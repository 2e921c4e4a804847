// Requests to the server. The browser adds the session's cookie.

export const PREFIX = '/api/v1';

/** What the server refused or, with the status 0, that it could not be reached. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether asking again later may help. */
  get passing() {
    return this.status === 0 || this.status >= 502;
  }
}

/**
 * Returns a response that is not a refusal. The end of the session is announced to the window as `signedout`.
 * @param {string} url @param {RequestInit} [init]
 */
export async function send(url, init) {
  const response = await fetch(url, init).catch(() => {
    throw new Refusal(0, 'The server cannot be reached.');
  });
  if (response.ok) return response;
  if (response.status === 401 && url.startsWith(PREFIX)) dispatchEvent(new Event('signedout'));
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.detail ?? `The server answered with the status ${response.status}.`);
}

/**
 * Keeps the digits of a number that a double cannot hold, such as an account's id.
 * @param {string} text
 */
export function parseJSON(text) {
  const raw = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON).rawJSON;
  if (!raw || !/\d{16}/.test(text)) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const revive = (_, value, context) => (context && Number.isInteger(value) && !Number.isSafeInteger(value) ? raw(context.source) : value);
  return JSON.parse(text, revive);
}

/** @param {string} method @param {string} url @param {unknown} [body] */
export async function exchange(method, url, body) {
  const response = await send(url, body === undefined ? { method } : { method, body: JSON.stringify(body), headers: { 'Content-Type': 'application/json' } });
  const text = await response.text().catch(() => {
    throw new Refusal(0, 'The connection was cut.');
  });
  return text ? parseJSON(text) : undefined;
}

/** @param {string} method @param {string} path @param {unknown} [body] */
export const call = (method, path, body) => exchange(method, PREFIX + path, body);

/** @param {string} path @param {Record<string, string>} [query] */
export const get = (path, query) => call('GET', query ? `${path}?${new URLSearchParams(query)}` : path);

/**
 * Returns the items of a list, up to a number.
 * @template T @param {string} path @param {Record<string, string>} [query] @returns {Promise<T[]>}
 */
export async function list(path, query, most = Infinity) {
  const all = [];
  let cursor = '';
  do {
    const page = await get(path, { ...query, limit: String(Math.min(most - all.length, 5000)), cursor });
    all.push(...page.items);
    cursor = page.next;
  } while (cursor && all.length < most);
  return all;
}
