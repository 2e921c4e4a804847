/** @import {Stack} from '../types.js' */
import { html } from '../dom.js';
import { few } from '../format.js';
import { Ago } from '../parts/heading.js';
import { usePortion } from '../parts/portion.js';
import { Search, searcher } from '../parts/search.js';
import { Empty } from '../parts/states.js';
import { look, stackStatus, Status } from '../parts/status.js';
import { paths } from '../router.js';

/** The graph as a table. @param {{name: string, stacks: Stack[]}} props */
export function StackList({ name, stacks }) {
  const matches = searcher();
  const [shown, more] = usePortion(stacks.filter((s) => matches(s.address, s.kind, look(stackStatus(s)).word, s.orphan ? 'orphan' : '', s.drifted ? 'drifted' : '', ...(s.labels ?? []))));
  return html`
    <div class="toolbar"><${Search} label="Filter by name, kind or status" /></div>
    ${shown.length ? html`
      <table class="card rows">
        <thead><tr><th>Stack</th><th>Status</th><th>Kind</th><th>Depends on</th><th>Applied</th></tr></thead>
        <tbody>${shown.map((s) => html`
          <tr>
            <th scope="row"><a href=${paths.stack(name, s.address)}>${s.address}</a>${s.description && html`<small>${s.description}</small>`}</th>
            <td><${Status} of=${stackStatus(s)} /></td>
            <td><span class="tag">${s.kind}</span></td>
            <td class="wide muted">${few(s.depends_on, 2)}</td>
            <td class="muted">${s.updated && html`<${Ago} time=${s.updated} />`}</td>
          </tr>`)}
        </tbody>
      </table>${more}` : html`<${Empty} icon="search" title="No stack matches" />`}`;
}
