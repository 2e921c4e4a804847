/** @import {Deployment} from '../types.js' */
import { list } from '../api.js';
import { useData } from '../data.js';
import { html, useEffect } from '../dom.js';
import { few, plural } from '../format.js';
import { Ago, Heading } from '../parts/heading.js';
import { Icon } from '../parts/icon.js';
import { usePortion } from '../parts/portion.js';
import { Search, searcher } from '../parts/search.js';
import { Empty, Loading, Pending } from '../parts/states.js';
import { runStatus, Status } from '../parts/status.js';
import { navigate, paths } from '../router.js';
import { useSession } from '../session.js';
import { useMayAdd } from './deployment-form.js';
import { runTitle } from './run-list.js';

/** Where a deployment's code is, without what all URLs have. @param {Deployment} d */
export const sourceOf = (d) => [d.git_url.replace(/^\w+:\/\/([^@/]*@)?|\.git$/g, ''), d.path].filter(Boolean).join(' › ');

/** @param {{stacks: string[], icon: string, href: string, words: string}} props */
const Flag = ({ stacks, icon, href, words }) =>
  stacks.length > 0 && html`<div><a class="status warn" href=${href} title=${few(stacks, 10)}><${Icon} name=${icon} />${words}</a></div>`;

/** @param {string} text */
const quiet = (text) => html`<span class="faint wide">${text}</span>`;

/** @param {{d: Deployment}} props */
function Drift({ d }) {
  const stacks = `${paths.deployment(d.name)}/stacks`;
  const flagged = d.drift.length + d.unchecked.length > 0;
  if (!flagged && !d.checked) return quiet('Not checked');
  if (!flagged && !d.never_checked.length) return quiet('None');
  return html`
    <${Flag} stacks=${d.drift} icon="drift" href="${stacks}?q=drifted" words="${d.drift.length} drifted" />
    <${Flag} stacks=${d.unchecked} icon="unknown" href="${stacks}?q=check+failed" words="Check failed for ${d.unchecked.length}" />
    <${Flag} stacks=${d.never_checked} icon="unknown" href="${stacks}?q=never+checked" words="${d.never_checked.length} never checked" />`;
}

/** A run that has not ended, and that others may be waiting for, comes before the latest. @param {{d: Deployment}} props */
function Row({ d }) {
  const base = paths.deployment(d.name), run = d.open_run ?? d.last_run;
  return html`
    <tr>
      <th scope="row"><a href=${base}>${d.name}</a><small>${sourceOf(d)}${d.ref && ` @ ${d.ref}`}</small></th>
      <td><${Status} of=${d.health} pill />${d.partial && html`<small>Applied in part</small>`}${d.ahead && html`<small>The branch is ahead</small>`}</td>
      <td class="wide">${d.stacks.toLocaleString('en')}</td>
      <td>${run ? html`<a class="plain-link" href=${paths.run(run.id)}><${Status} of=${runStatus(run)} /><small>${runTitle(run)}, <${Ago} time=${run.created} /></small></a>` : html`<span class="faint">No run yet</span>`}</td>
      <td><${Drift} d=${d} /></td>
      <td>${d.orphans.length ? html`<${Flag} stacks=${d.orphans} icon="orphan" href="${base}/stacks?q=orphan" words=${plural(d.orphans.length, 'orphan')} />` : quiet('None')}</td>
    </tr>`;
}

/** @param {{all: Deployment[]}} props */
function Table({ all }) {
  const matches = searcher();
  const [shown, more] = usePortion(all.filter((d) => matches([d.health, ...[d.open_run, d.last_run].map((run) => run && runStatus(run))], d.name, d.git_url)));
  return html`
    ${all.length > 8 && html`<div class="toolbar"><${Search} label="Find a deployment" /></div>`}
    ${shown.length ? html`
      <table class="card rows">
        <thead><tr><th>Name</th><th>Health</th><th>Stacks</th><th>Run</th><th>Drift</th><th>Orphans</th></tr></thead>
        <tbody>${shown.map((d) => html`<${Row} key=${d.name} d=${d} />`)}</tbody>
      </table>${more}` : html`<${Empty} icon="search" title="No deployment matches" />`}`;
}

export function DeploymentsPage() {
  const loaded = useData(() => /** @type {Promise<Deployment[]>} */ (list('/deployments')), [], (all) => 4000 + 50 * all.length);
  const all = loaded.data, { local } = useSession(), admin = useMayAdd(all);
  useEffect(() => {
    if (local && all) navigate(paths.deployment(all[0].name), true);
  }, [all]);
  if (local) return all ? html`<${Loading} />` : html`<${Pending} of=${loaded} />`;
  const add = admin && html`<a class="button primary" href="/new"><${Icon} name="plus" />Add deployment</a>`;
  return html`
    <${Heading} first title="Deployments">${Boolean(all?.length) && add}<//>
    ${!all ? html`<${Pending} of=${loaded} />` : all.length ? html`<${Table} all=${all} />` : html`
      <${Empty} icon="graph" title="No deployments yet" action=${add}>
        A deployment is a git repository that corbel plans and applies, with variables and state of its own.${!admin && ' An admin can add one.'}
      <//>`}`;
}
