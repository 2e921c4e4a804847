// What shows in place of content: nothing yet, nothing at all, or a failure.
/** @import {View} from '../dom.js' */
/** @import {Loaded} from '../data.js' */
import { Refusal } from '../api.js';
import { html } from '../dom.js';
import { sentence } from '../format.js';
import { Icon } from './icon.js';

/** @param {{icon: string, title: string, tone?: string, action?: View, children?: View}} props */
export const Empty = ({ icon, title, tone = 'plain', action, children }) => html`
  <div class="state" role=${tone === 'bad' ? 'alert' : undefined}>
    <span class="state-icon ${tone}"><${Icon} name=${icon} /></span>
    <h2>${title}</h2>
    ${children && html`<p>${children}</p>`}
    ${action}
  </div>`;

export const Loading = () => html`<div class="loading" role="status" aria-label="Loading"><i /><i /><i /></div>`;

const home = () => html`<a class="button" href="/">Go to the first page</a>`;

export const NoSuchPage = () => html`<${Empty} icon="search" title="There is no such page" action=${home()}>Check the address.<//>`;

/** @param {{error: Error, retry: () => void}} props */
export function Failure({ error, retry }) {
  const text = sentence(error.message);
  const status = error instanceof Refusal ? error.status : 500;
  if (status === 404) return html`<${Empty} icon="search" title="Not found" action=${home()}>${text}<//>`;
  if (status === 403) return html`<${Empty} icon="blocked" title="No access" action=${home()}>${text}<//>`;
  if (error instanceof Refusal && error.passing) return html`<${Empty} icon="running" tone="warn" title="Reconnecting">${text} This page keeps trying.<//>`;
  return html`<${Empty} icon="warning" tone="bad" title="This could not be loaded" action=${html`<button onClick=${retry}>Try again</button>`}>${text}<//>`;
}

/** Stands in for what has no data yet. @param {{of: Loaded<unknown>}} props */
export const Pending = ({ of }) => (of.error ? html`<${Failure} error=${of.error} retry=${of.reload} />` : html`<${Loading} />`);

/** @param {{tone: string, icon?: string, title?: View, action?: View, children?: View}} props */
export const Notice = ({ tone, icon = 'warning', title, action, children }) => html`
  <div class="notice ${tone}" role=${tone === 'bad' ? 'alert' : undefined}>
    <${Icon} name=${icon} />
    <div class="notice-text">${title && html`<strong>${title}</strong>`} ${children}</div>
    ${action && html`<div class="actions">${action}</div>`}
  </div>`;

/** Why a request failed, if it did. @param {{text: string}} props */
export const Refused = ({ text }) => text && html`<${Notice} tone="bad"><span class="lines">${sentence(text)}</span><//>`;
