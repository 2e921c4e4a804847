// Approving and cancelling a run.
/** @import {Plan, Run} from '../types.js' */
import { call } from '../api.js';
import { useAction } from '../data.js';
import { html, useState } from '../dom.js';
import { plural } from '../format.js';
import { Dialog } from '../parts/dialog.js';
import { Notice, Refused } from '../parts/states.js';
import { Action, countInWords, Counts, hasEnded } from '../parts/status.js';
import { paths } from '../router.js';
import { useMay } from '../session.js';
import { destructive } from './changes.js';

/** @param {{run: Run, changed: () => void}} props */
export function CancelButton({ run, changed }) {
  const [asking, setAsking] = useState(false);
  if (!useMay('operator') || hasEnded(run)) return null;
  const [title, verb, text] = run.stopping
    ? ['Stop it by force?', 'Force stop', 'This passes a second Ctrl-C on to the tools, which may lose state or leave it locked. One more kills them.']
    : run.status === 'awaiting_approval'
      ? ['Cancel this run?', 'Cancel the run', 'The plans that await approval are discarded.']
      : ['Cancel this run?', 'Cancel the run', 'Tools that are running finish what they are doing and save their state. No further stack starts, and nothing is undone.'];
  return html`
    <button onClick=${() => setAsking(true)}>${run.stopping ? 'Force stop' : 'Cancel'}</button>
    ${asking && html`<${Dialog} title=${title} verb=${verb} danger close=${() => setAsking(false)} act=${() => call('POST', `${paths.run(run.id)}/cancel`).then(changed)}><p>${text}</p><//>`}`;
}

/** Is made anew for each digest, so that an open question never outlives its plans. @param {{run: Run, plans: Map<string, Plan>, changed: () => void}} props */
export function Approval({ run, plans, changed }) {
  const [confirming, setConfirming] = useState(false);
  const { perform, busy, error } = useAction();
  const asking = run.stacks.filter((s) => s.asking), lost = destructive(asking, plans);
  const planned = asking.filter((s) => s.status !== 'deferred'), deferred = asking.length - planned.length;
  const approve = () => call('POST', `${paths.run(run.id)}/approve`, { digest: run.digest }).finally(changed);
  /** The next question may take this one's place between the halves of a double click. @param {MouseEvent} event */
  const press = (event) => event.detail > 1 || (lost.length ? setConfirming(true) : perform(approve));
  const action = useMay('operator')
    ? html`
      <${CancelButton} run=${run} changed=${changed} />
      <button class="primary" aria-busy=${busy} onClick=${press}>${lost.length ? 'Approve…' : 'Approve'}</button>`
    : html`<span class="muted">An operator can approve it.</span>`;
  return html`
    <div class="approval">
      <${Notice} tone="warn" icon="asking" action=${action}
        title=${run.approved_by ? `${plural(planned.length, 'stack')} planned after the approval:` : planned.length ? `Changes in ${plural(planned.length, 'stack')}:` : 'Nothing can be planned yet.'}>
        <${Counts} changes=${planned.flatMap((s) => plans.get(s.address)?.changes ?? [])} />
        ${deferred > 0 && html`<small>${plural(deferred, 'deferred stack')} will be planned later. What only creates, updates or runs for the first time then goes ahead; anything else asks again.</small>`}
      <//>
      <${Refused} text=${error} />
    </div>
    ${confirming && html`
      <${Dialog} title="Approve ${countInWords(lost.map(({ change }) => change))}?" verb="Approve" danger act=${approve} close=${() => setConfirming(false)}>
        <p>These are destroyed in <b>${run.deployment}</b>, with any data that they hold.</p>
        <ul class="doomed" tabindex="0" aria-label="What is destroyed">
          ${lost.map(({ stack, change }) => html`<li><${Action} of=${change.action} /><span><code>${change.address}</code><small>${stack.address}</small></span></li>`)}
        </ul>
      <//>`}`;
}
