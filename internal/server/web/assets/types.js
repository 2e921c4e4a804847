// The parts of the API's bodies that the pages read; /openapi.json has them whole.

/**
 * @typedef {'viewer' | 'operator' | 'admin'} Role
 * @typedef {{id: string, name?: string, role: Role, deployment?: string, grants?: {role: Role, deployment?: string}[]}} Token
 * @typedef {{token?: Token, local: boolean, provider?: string, public_url?: string}} Session
 *
 * @typedef {object} Deployment
 * @property {string} name
 * @property {number} revision
 * @property {string} git_url
 * @property {string} ref
 * @property {string} path
 * @property {Record<string, unknown>} vars
 * @property {string[]} secret_var_names
 * @property {string[]} var_files
 * @property {string[]} env_names
 * @property {{type: string}} [backend]
 * @property {string} [timeout]
 * @property {string} [drift_schedule]
 * @property {{type: 'github' | 'gitlab' | 'gitea', url?: string, app_id?: number}} [forge]
 * @property {boolean} [pull_requests]
 * @property {'none' | 'plan' | 'apply'} [on_push]
 * @property {string[]} [plan_env_names]
 * @property {boolean} [require_other_approver]
 * @property {string} [notify_url]
 * @property {boolean} [has_notify_secret]
 * @property {string} [recipient]
 * @property {string} [applied_commit]
 * @property {boolean} [partial]
 * @property {string} [branch_commit]
 * @property {boolean} [ahead]
 * @property {string} health
 * @property {number} stacks
 * @property {string[]} drift
 * @property {string[]} unchecked
 * @property {string[]} never_checked
 * @property {string} [checked]
 * @property {string[]} orphans
 * @property {RunBrief} [last_run]
 * @property {RunBrief} [open_run]
 * @property {string} [error]
 *
 * @typedef {object} Delivery
 * @property {string} id
 * @property {string} time
 * @property {string} event
 * @property {string} [sender]
 * @property {number} [pull_request]
 * @property {string} status
 * @property {string} [outcome]
 * @property {string} [run]
 * @property {string} [delay]
 *
 * @typedef {{stack: string, outputs?: string[], whole?: boolean}} Flow
 * @typedef {object} Stack
 * @property {string} address
 * @property {string} [id]
 * @property {string} kind
 * @property {string} [description]
 * @property {string[]} [labels]
 * @property {string} [pool]
 * @property {boolean} [removed]
 * @property {boolean} [external]
 * @property {string[]} depends_on
 * @property {Flow[]} [reads]
 * @property {string} [status]
 * @property {boolean} [running]
 * @property {string} [error]
 * @property {boolean} [orphan]
 * @property {string} [selector]
 * @property {boolean} [drifted]
 * @property {boolean} [never_checked]
 * @property {string} [failed_check]
 * @property {boolean} [partial]
 * @property {string[]} [targets]
 * @property {string} [commit]
 * @property {string} [run]
 * @property {string} [updated]
 * @typedef {Stack & {location?: string, settings?: Record<string, unknown>}} StackDetail
 * @typedef {{name: string, value: unknown, sensitive: boolean}} Output
 * @typedef {{address: string, type: string, targetable: boolean}} Resource
 *
 * @typedef {object} RunRequest
 * @property {string} action
 * @property {string[]} [select]
 * @property {string[]} [targets]
 * @property {string[]} [replace]
 * @property {boolean} [with_upstream]
 * @property {boolean} [with_downstream]
 * @property {boolean} [changed]
 * @property {boolean} [retry_unknown]
 * @property {boolean} [no_preview]
 * @property {boolean} [orphans]
 * @property {boolean} [destroy]
 * @property {boolean} [auto_approve]
 *
 * @typedef {object} RunBrief
 * @property {string} id
 * @property {string} deployment
 * @property {string} action
 * @property {string} status
 * @property {string} digest
 * @property {string} [commit]
 * @property {string} actor
 * @property {string} [approved_by]
 * @property {string} [ref]
 * @property {number} [pull_request]
 * @property {boolean} [stopping]
 * @property {number} [cancels]
 * @property {boolean} [elsewhere]
 * @property {boolean} [destroy]
 * @property {boolean} [partial]
 * @property {number} [drifted]
 * @property {string} created
 * @property {string} [started]
 * @property {string} [ended]
 * @typedef {RunBrief & {request: RunRequest, error?: string, var_names?: string[], orphans: string[], stacks: RunStack[]}} Run
 *
 * @typedef {{path: string, before?: unknown, after?: unknown, expression?: string, format?: string, within?: Difference[]}} Difference
 * @typedef {object} Change
 * @property {string} address
 * @property {string} type
 * @property {string} action
 * @property {string} [reason]
 * @property {Difference[]} [attributes]
 * @property {boolean} [tentative] whether, in a preview, it takes an unknown value to call for the action
 * @property {string} [outcome] what became of it, in an apply that has ended
 *
 * @typedef {{since?: string, settings?: Difference[], files?: Difference[]}} Edits
 * @typedef {object} Preview In a result it has no attributes, outputs or edits.
 * @property {boolean} complete
 * @property {Change[]} changes
 * @property {string[]} omitted
 * @property {string} [error]
 * @property {string} [warning]
 * @property {Difference[]} [outputs]
 * @property {Edits} [edits]
 *
 * @typedef {object} Plan
 * @property {string} address
 * @property {string} [mode]
 * @property {Change[]} changes
 * @property {Change[]} [drift]
 * @property {Difference[]} [outputs]
 * @property {string[]} [notes]
 * @property {Preview} [preview]
 *
 * @typedef {object} Result
 * @property {string} address
 * @property {string} kind
 * @property {string} status
 * @property {Change[]} [changes]
 * @property {Change[]} [drift]
 * @property {boolean} [drift_unknown]
 * @property {string[]} [waiting_for]
 * @property {string[]} [blocked_by]
 * @property {string} [error]
 * @property {Preview} [preview]
 * @property {string[]} [holds]
 * @property {string[]} [affects]
 * @property {number} [seconds]
 * @typedef {Result & {after?: string[], asking?: boolean}} RunStack
 *
 * @typedef {object} RunEvent
 * @property {number} seq
 * @property {string} time
 * @property {string} type
 * @property {string} [stack]
 * @property {string} [phase]
 * @property {string} [stream]
 * @property {string} [line]
 * @property {string} [message]
 * @property {string} [actor]
 * @property {Plan} [plan]
 * @property {Result} [result]
 */

export {};
