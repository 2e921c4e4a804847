// The form of a deployment's settings, for a new one or one that exists.
/** @import {Deployment} from '../types.js' */
import { call, parseJSON } from '../api.js';
import { useAction } from '../data.js';
import { html } from '../dom.js';
import { Heading } from '../parts/heading.js';
import { Empty, Refused } from '../parts/states.js';
import { navigate, paths } from '../router.js';
import { useMay } from '../session.js';

/** A value is JSON if it can be read so, and else text. @param {string} text */
function valueOf(text) {
  try {
    return parseJSON(text);
  } catch {
    if (/^["[{]/.test(text)) throw new Error('its value starts as JSON does, but is not valid JSON');
    return text;
  }
}

/** Reads lines of NAME=VALUE. No error shows a value. @param {string} label @param {string} text @param {(text: string) => unknown} read */
function assignments(label, text, read) {
  /** @type {Map<string, unknown>} */
  const values = new Map();
  text.split(/\r?\n/).forEach((line, i) => {
    if (!line.trim()) return;
    try {
      const [, name, value] = line.match(/^\s*([^=\s]+)\s*=\s*(.*?)\s*$/) ?? [];
      if (!name) throw new Error('write it as NAME=VALUE');
      if (values.has(name)) throw new Error(`${name} is set twice`);
      values.set(name, read(value));
    } catch (error) {
      throw new Error(`${label}, line ${i + 1}: ${/** @type {Error} */ (error).message}`);
    }
  });
  return Object.fromEntries(values);
}

/** Returns what creates a deployment or, if there is one, patches it. @param {FormData} form @param {Deployment} [old] */
function bodyOf(form, old) {
  /** @param {string} name */
  const text = (name) => String(form.get(name) ?? '').trim();
  /** @param {string[]} names */
  const removing = (names) => Object.fromEntries(names.map((name) => [name, null]));
  /** @param {string} field */
  const ticked = (field) => removing(form.getAll(`remove_${field}`).map(String));
  return {
    name: old ? undefined : text('name'),
    git_url: text('git_url') === old?.git_url ? undefined : text('git_url'), // it is shown with its credentials masked
    ref: text('ref'),
    path: text('path'),
    timeout: text('timeout'),
    drift_schedule: text('drift_schedule'),
    var_files: text('var_files').split(/\s*\n\s*/).filter(Boolean),
    vars: { ...removing(Object.keys(old?.vars ?? {})), ...assignments('Variables', text('vars'), valueOf) },
    secret_vars: { ...ticked('secret_vars'), ...assignments('Secret variables', text('secret_vars'), valueOf) },
    env: { ...ticked('env'), ...assignments('Environment', text('env'), String) },
  };
}

/** @param {{label: string, name: string, hint: string, value?: string, example?: string, required?: boolean, lines?: boolean}} props */
const Field = ({ label, name, hint, value, example, required, lines }) => html`
  <label>
    <span>${label}${required && html`<span class="faint"> (required)</span>`}</span>
    <${lines ? 'textarea' : 'input'} name=${name} defaultValue=${value} placeholder=${example} required=${required} spellcheck=${false} autocomplete="off" autocapitalize="off" />
    <small>${hint}</small>
  </label>`;

/** @param {{field: string, names?: string[]}} props */
const Removable = ({ field, names = [] }) => names.map((name) => html`<label class="check"><input type="checkbox" name="remove_${field}" value=${name} /><span>Remove <code>${name}</code></span></label>`);

/** @param {{old?: Deployment, saved: (name: string) => void}} props */
export function DeploymentForm({ old, saved }) {
  const { perform, busy, error } = useAction();
  /** @param {SubmitEvent & {currentTarget: HTMLFormElement}} event */
  const submit = (event) => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    perform(async () => saved((await call(old ? 'PATCH' : 'POST', old ? paths.deployment(old.name) : '/deployments', bodyOf(form, old))).name));
  };
  const vars = Object.entries(old?.vars ?? {}).map(([name, value]) => `${name}=${JSON.stringify(value)}`).join('\n');
  return html`
    <form class="card form narrow" onSubmit=${submit}>
      ${!old && html`<${Field} label="Name" name="name" required example="shop-prod" hint="Lower-case letters, digits, dashes and underscores. It cannot be changed." />`}
      <${Field} label="Git repository" name="git_url" required value=${old?.git_url} example="https://git.example.com/platform/shop.git" hint="It must be under one of the server's --allow-repo prefixes." />
      <div class="pair">
        <${Field} label="Branch, tag or commit" name="ref" value=${old?.ref} hint="Default: the repository's default branch." />
        <${Field} label="Folder" name="path" value=${old?.path} hint="A project or a Terraform module. Default: the top." />
      </div>
      <${Field} lines label="Variables" name="vars" value=${vars} example="replicas=3" hint="NAME=VALUE on each line. A value is JSON, or else text." />
      <${Field} lines label="Secret variables" name="secret_vars" hint="The same, but masked everywhere and never shown again." />
      <${Removable} field="secret_vars" names=${old?.secret_var_names} />
      <${Field} lines label="Environment" name="env" example="AWS_REGION=eu-west-1" hint="NAME=TEXT on each line, for env() and the tools. Never shown again." />
      <${Removable} field="env" names=${old?.env_names} />
      <${Field} lines label="Variable files" name="var_files" value=${old?.var_files.join('\n')} hint="A path on each line, from the folder. Later ones win." />
      <div class="pair">
        <${Field} label="Check for drift" name="drift_schedule" value=${old?.drift_schedule} hint="An interval such as 6h, or a cron line in UTC." />
        <${Field} label="Timeout" name="timeout" value=${old?.timeout} hint="For one stack's plan or apply, such as 30m." />
      </div>
      <${Refused} text=${error} />
      <div class="actions">
        <a class="button" href=${old ? `${paths.deployment(old.name)}/settings` : '/'}>Cancel</a>
        <button class="primary" aria-busy=${busy}>${old ? 'Save' : 'Add deployment'}</button>
      </div>
    </form>`;
}

export const NewDeploymentPage = () => html`
  <${Heading} title="Add a deployment" />
  ${useMay('admin')
    ? html`<${DeploymentForm} saved=${(/** @type {string} */ name) => navigate(paths.deployment(name))} />`
    : html`<${Empty} icon="blocked" title="No access">Only an admin of a server can add a deployment.<//>`}`;
