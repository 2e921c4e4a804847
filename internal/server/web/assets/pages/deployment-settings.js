/** @import {Deployment} from '../types.js' */
import { call } from '../api.js';
import { html, useState } from '../dom.js';
import { Dialog } from '../parts/dialog.js';
import { Pairs, Value } from '../parts/value.js';
import { navigate, paths } from '../router.js';
import { useMay } from '../session.js';

/** @param {{d: Deployment}} props */
export function DeploymentSettings({ d }) {
  const [removing, setRemoving] = useState(false);
  const base = paths.deployment(d.name);
  /** @param {string} [text] */
  const code = (text) => text && html`<${Value} of=${text} />`;
  /** @param {string} name */
  const hidden = (name) => [name, html`<${Value} of="(sensitive)" />`];
  const vars = [...Object.entries(d.vars).map(([name, value]) => [name, html`<${Value} of=${value} quoted />`]), ...d.secret_var_names.map(hidden)];
  return html`
    <${Pairs} pairs=${[
      ['Repository', code(d.git_url)],
      ['Ref', code(d.ref) || 'The default branch'],
      ['Folder', code(d.path) || 'The top'],
      ['Applied commit', code(d.applied_commit)],
      ['Variable files', code(d.var_files.join('\n'))],
      ['Backend', code(d.backend?.type)],
      ['Timeout', code(d.timeout)],
      ['Check for drift', code(d.drift_schedule) || 'Only when asked'],
      ['Public key', code(d.recipient)],
    ]} />
    ${vars.length > 0 && html`<h2>Variables</h2><${Pairs} code pairs=${vars} />`}
    ${d.env_names.length > 0 && html`<h2>Environment</h2><${Pairs} code pairs=${d.env_names.map(hidden)} />`}
    ${useMay('admin') && html`<div class="actions"><a class="button" href="${base}/edit">Edit settings</a><button onClick=${() => setRemoving(true)}>Remove deployment…</button></div>`}
    ${removing && html`
      <${Dialog} title="Remove ${d.name}?" verb="Remove" danger close=${() => setRemoving(false)} act=${() => call('DELETE', base).then(() => navigate('/'))}>
        <p>Its settings and its runs go. This is refused while it has stacks applied: destroy them first.</p>
      <//>`}`;
}
