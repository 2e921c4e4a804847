/** @import {Stack} from '../types.js' */
import { html } from '../dom.js';
import { few, shortCommit } from '../format.js';
import { Ago } from '../parts/heading.js';
import { usePortion } from '../parts/portion.js';
import { Search, searcher } from '../parts/search.js';
import { Empty } from '../parts/states.js';
import { stackStatus, Status } from '../parts/status.js';
import { paths } from '../router.js';

/** All that holds of a stack, although only the most pressing shows. @param {Stack} s */
const statusesOf = (s) => [stackStatus(s), s.orphan ? 'orphan' : '', s.drifted ? 'drifted' : '', s.failed_check && 'unchecked', s.never_checked ? 'never_checked' : ''];

/** The graph as a table. @param {{name: string, stacks: Stack[]}} props */
export function StackList({ name, stacks }) {
  const matches = searcher();
  const [shown, more] = usePortion(stacks.filter((s) => matches(statusesOf(s), s.address, s.kind, ...(s.labels ?? []))));
  return html`
    <div class="toolbar"><${Search} label="Filter by name, kind or status" /></div>
    ${shown.length ? html`
      <table class="card rows">
        <thead><tr><th>Stack</th><th>Status</th><th>Kind</th><th>Depends on</th><th>Last apply</th></tr></thead>
        <tbody>${shown.map((s) => html`
          <tr>
            <th scope="row"><a href=${paths.pageOf(name, s)}>${s.address}</a>${s.description && html`<small>${s.description}</small>`}</th>
            <td><${Status} of=${stackStatus(s)} />${s.orphan && stackStatus(s) !== 'orphan' && html`<small>orphan</small>`}</td>
            <td><span class="tag">${s.kind}</span></td>
            <td class="wide muted">${few(s.depends_on, 2)}</td>
            <td class="muted">${s.updated && html`<${Ago} time=${s.updated} />`}${s.commit && html`<small class="wide"><code>${shortCommit(s.commit)}</code></small>`}</td>
          </tr>`)}
        </tbody>
      </table>${more}` : html`<${Empty} icon="search" title="No stack matches" />`}`;
}
