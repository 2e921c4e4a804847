/** @import {Session} from '../types.js' */
import { exchange } from '../api.js';
import { useAction } from '../data.js';
import { html, useEffect, useRef } from '../dom.js';
import { Brand } from '../parts/shell.js';
import { Refused } from '../parts/states.js';

/** Shows at any URL, which is where signing in then leads. @param {{local: boolean, signedIn: (session: Session) => void}} props */
export function SignInPage({ local, signedIn }) {
  const { perform, busy, error } = useAction();
  const input = useRef(/** @type {HTMLInputElement | null} */ (null));
  useEffect(() => {
    document.title = 'Sign in · corbel';
    input.current?.focus();
  }, []);
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    perform(async () => signedIn(await exchange('POST', '/session', { token: input.current?.value })));
  };
  return html`
    <main class="alone">
      <div class="brand"><${Brand} /></div>
      ${local ? html`
        <div class="card form">
          <h1>Open a new link</h1>
          <p>Each link works once. Press <kbd>Enter</kbd> in the terminal where <code>corbel ui</code> is running, and it prints another.</p>
        </div>` : html`
        <form class="card form" onSubmit=${submit}>
          <h1>Sign in</h1>
          <label>Token<input ref=${input} name="token" type="password" required autocomplete="current-password" placeholder="corbel_…" /></label>
          <${Refused} text=${error} />
          <button class="primary" aria-busy=${busy}>Sign in</button>
          <p class="hint">An admin makes one with <code>corbel token create</code>.</p>
        </form>`}
    </main>`;
}
