// Signs in, and shows the page that the URL names.
/** @import {Session} from './types.js' */
import { exchange } from './api.js';
import { useData } from './data.js';
import { html, render, useEffect, useErrorBoundary, useState } from './dom.js';
import { NewDeploymentPage } from './pages/deployment-form.js';
import { DeploymentPage } from './pages/deployment.js';
import { DeploymentsPage } from './pages/deployments.js';
import { RunPage } from './pages/run.js';
import { SignInPage } from './pages/sign-in.js';
import { StackPage } from './pages/stack.js';
import { Shell } from './parts/shell.js';
import { Failure, NoSuchPage, Pending } from './parts/states.js';
import { useRoute } from './router.js';
import { SessionContext } from './session.js';

/** @param {{route: string[]}} props */
function Page({ route }) {
  const [error] = useErrorBoundary((/** @type {Error} */ error) => console.error(error));
  const [first, name, tab = '', address, stackTab = ''] = route;
  if (error) return html`<${Failure} error=${error} retry=${() => location.reload()} />`;
  if (!first || (first === 'deployments' && !name)) return html`<${DeploymentsPage} />`;
  if (first === 'new') return html`<${NewDeploymentPage} />`;
  if (first === 'deployments' && tab === 'stacks' && address) return html`<${StackPage} key=${address} name=${name} address=${address} tab=${stackTab} />`;
  if (first === 'deployments') return html`<${DeploymentPage} name=${name} tab=${tab} />`;
  if (first === 'runs' && name) return html`<${RunPage} id=${name} tab=${tab} />`;
  return html`<${NoSuchPage} />`;
}

function App() {
  const route = useRoute();
  const first = useData(() => /** @type {Promise<Session>} */ (exchange('GET', '/session')), []);
  const [changed, setSession] = useState(/** @type {Session | undefined} */ (undefined));
  const session = changed ?? first.data;
  useEffect(() => {
    const ended = () => setSession({ local: Boolean(first.data?.local) });
    addEventListener('signedout', ended);
    return () => removeEventListener('signedout', ended);
  }, []);
  if (!session) return html`<main class="alone"><${Pending} of=${first} /></main>`;
  if (!session.token) return html`<${SignInPage} local=${session.local} signedIn=${setSession} />`;
  return html`
    <${SessionContext.Provider} value=${session}>
      <${Shell} signedOut=${setSession}><${Page} key=${route.slice(0, 2).join('/')} route=${route} /><//>
    <//>`;
}

render(html`<${App} />`, document.body.appendChild(Object.assign(document.createElement('div'), { id: 'app' })));
