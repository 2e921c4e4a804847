/** @import {Deployment, Run, RunBrief, Stack} from '../types.js' */
import { get, list } from '../api.js';
import { useData } from '../data.js';
import { html, useMemo } from '../dom.js';
import { few, person, plural } from '../format.js';
import { deploymentNodes } from '../graph/nodes.js';
import { Graph } from '../graph/view.js';
import { Ago, Heading, Tabs } from '../parts/heading.js';
import { Empty, NoSuchPage, Notice, Pending } from '../parts/states.js';
import { hasEnded, look, runStatus, Status } from '../parts/status.js';
import { navigate, paths } from '../router.js';
import { useMay, useSession } from '../session.js';
import { DeploymentForm } from './deployment-form.js';
import { DeploymentSettings } from './deployment-settings.js';
import { sourceOf } from './deployments.js';
import { RunList, runTitle } from './run-list.js';
import { StackList } from './stack-list.js';
import { RunButtons, StartButton } from './start-run.js';

/** The open run is the one that others wait for: the oldest that changes things, or else the oldest. @param {string} base */
async function load(base) {
  const [d, stacks, runs] = /** @type {[Deployment, Stack[], RunBrief[]]} */ (await Promise.all([get(base), list(`${base}/stacks`), list(`${base}/runs`, {}, 30)]));
  const going = runs.filter((run) => !hasEnded(run)).reverse();
  const brief = going.find((run) => run.action === 'apply' || run.action === 'destroy') ?? going[0];
  return { d, stacks, open: brief && /** @type {Run} */ (await get(paths.run(brief.id))) };
}

/** @param {{d: Deployment, open?: Run}} props */
function Notices({ d, open }) {
  const asking = open?.status === 'awaiting_approval', { tone, icon, word } = look(open ? runStatus(open) : '');
  return html`
    ${d.error && html`<${Notice} tone="bad" title="The configuration cannot be read.">This is the graph as it last was.<pre>${d.error}</pre><//>`}
    ${open && !hasEnded(open) && html`
      <${Notice} tone=${tone} icon=${icon} title="${runTitle(open)} ${word.toLowerCase()}."
        action=${html`<a class="button" href=${paths.run(open.id)}>${asking ? 'Review the plan' : 'Open the run'}</a>`}>
        Started by ${person(open.actor)} <${Ago} time=${open.created} />.
      <//>`}
    ${d.orphans.length > 0 && !open && html`
      <${Notice} tone="warn" icon="orphan" title="${plural(d.orphans.length, 'orphan')}."
        action=${html`<${StartButton} name=${d.name} request=${{ action: 'destroy', orphans: true }}>Plan to destroy<//>`}>
        Applied, and no longer configured: ${few(d.orphans)}.
      <//>`}`;
}

/** @param {{d: Deployment}} props */
function NoStacks({ d }) {
  if (useSession().local) return html`<${Empty} icon="graph" title="No stacks yet">Add a <code>stack</code> block to <code>corbel.hcl</code>, and it shows here.<//>`;
  return html`
    <${Empty} icon="graph" title="No graph yet" action=${html`<${StartButton} name=${d.name} request=${{ action: 'plan' }}>Start a plan<//>`}>
      The stacks show here once a run has read the repository. A plan changes nothing.
    <//>`;
}

/** @param {{name: string, tab: string}} props */
export function DeploymentPage({ name, tab }) {
  const base = paths.deployment(name), { local } = useSession(), admin = useMay('admin');
  const loaded = useData(() => load(base), [base], ({ open }) => (open && open.status !== 'awaiting_approval' ? 1000 : 3000));
  const nodes = useMemo(() => loaded.data && deploymentNodes(name, loaded.data.stacks, loaded.data.open), [loaded.data]);
  if (!loaded.data) return html`<${Pending} of=${loaded} />`;
  const { d, stacks, open } = loaded.data, last = d.last_run;
  const saved = () => {
    loaded.reload();
    navigate(`${base}/settings`);
  };
  const content = () => {
    if ((tab === '' || tab === 'stacks') && !stacks.length) return html`<${NoStacks} d=${d} />`;
    if (tab === '') return html`<${Graph} nodes=${nodes} />`;
    if (tab === 'stacks') return html`<${StackList} name=${name} stacks=${stacks} />`;
    if (tab === 'runs') return html`<${RunList} of=${base} />`;
    if (tab === 'settings' && !local) return html`<${DeploymentSettings} d=${d} />`;
    if (tab === 'edit' && admin) return html`<${DeploymentForm} old=${d} saved=${saved} />`;
    return html`<${NoSuchPage} />`;
  };
  return html`
    <${Heading} title=${name} status=${html`<${Status} of=${d.health} pill />`} facts=${[
      sourceOf(d),
      d.ref && html`<code>${d.ref}</code>`,
      last && last.id !== open?.id && html`<a href=${paths.run(last.id)}>${runTitle(last)} ${look(runStatus(last)).word.toLowerCase()}, <${Ago} time=${last.ended ?? last.created} /></a>`,
    ]}><${RunButtons} name=${name} /><//>
    <${Notices} d=${d} open=${open} />
    <${Tabs} base=${base} current=${tab === 'edit' ? 'settings' : tab} tabs=${[['', 'Graph'], ['stacks', 'Stacks', stacks.length], ['runs', 'Runs'], ...(local ? [] : [['settings', 'Settings']])]} />
    ${content()}`;
}
