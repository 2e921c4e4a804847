package store

// migrations holds the statements that lead to each version, from 1. One that has
// been released is never edited: add another. Each BLOB is sealed, and all but
// parts of sources, written files and events are JSON inside; the version covers their form too.
//
// Some columns have other names than the fields that they hold:
//
//	shape    history.Survey.Nodes
//	terms    RunSpec
//	outline  flow.Schedule
//	leaves   run.Outcome.NeedsDiscard
//	written  job.Report.CheckoutChanges
var migrations = [][]string{{
	`CREATE TABLE corbel_server_version (version INTEGER NOT NULL)`,
	`INSERT INTO corbel_server_version VALUES (0)`,
	`CREATE TABLE corbel_deployments (
		name TEXT PRIMARY KEY, created_ms BIGINT NOT NULL, settings BLOB NOT NULL,
		applied BLOB, applied_source TEXT NOT NULL DEFAULT '',
		shape BLOB, shape_us BIGINT NOT NULL DEFAULT 0, drift_due_ms BIGINT NOT NULL DEFAULT 0)`,
	`CREATE TABLE corbel_deployment_keys (name TEXT PRIMARY KEY, key BLOB NOT NULL, abandoned BOOLEAN NOT NULL DEFAULT FALSE)`,
	`CREATE TABLE corbel_deployed (
		deployment TEXT NOT NULL, id TEXT NOT NULL, drifted BOOLEAN NOT NULL DEFAULT FALSE, resources BLOB,
		PRIMARY KEY (deployment, id))`,
	`CREATE TABLE corbel_places (place TEXT PRIMARY KEY, deployment TEXT NOT NULL, id TEXT NOT NULL, run TEXT NOT NULL)`,
	`CREATE INDEX corbel_places_by_stack ON corbel_places (deployment, id)`,
	`CREATE TABLE corbel_state_schemas (name TEXT PRIMARY KEY, deployment TEXT NOT NULL, role TEXT NOT NULL)`,
	`CREATE TABLE corbel_sources (name TEXT PRIMARY KEY, stored_ms BIGINT NOT NULL, data BLOB NOT NULL)`,
	`CREATE TABLE corbel_server_runs (
		id TEXT PRIMARY KEY, deployment TEXT NOT NULL, action TEXT NOT NULL, status TEXT NOT NULL, task TEXT NOT NULL DEFAULT '',
		actor TEXT NOT NULL, approved_by TEXT NOT NULL DEFAULT '', digest TEXT NOT NULL DEFAULT '', idempotency_key TEXT,
		commit_id TEXT NOT NULL, source TEXT NOT NULL DEFAULT '', cancels INTEGER NOT NULL DEFAULT 0, last_seq BIGINT NOT NULL DEFAULT 0,
		created_us BIGINT NOT NULL, started_ms BIGINT NOT NULL DEFAULT 0, ended_ms BIGINT NOT NULL DEFAULT 0,
		terms BLOB NOT NULL, outline BLOB, error BLOB)`,
	`CREATE INDEX corbel_server_runs_by_time ON corbel_server_runs (deployment, created_us)`,
	`CREATE INDEX corbel_server_runs_open ON corbel_server_runs (deployment, created_us) WHERE ended_ms = 0`,
	`CREATE UNIQUE INDEX corbel_server_runs_by_key ON corbel_server_runs (deployment, idempotency_key)`,
	`CREATE TABLE corbel_turns (
		run TEXT NOT NULL, address TEXT NOT NULL, deployment TEXT NOT NULL, id TEXT NOT NULL, pool TEXT NOT NULL,
		state TEXT NOT NULL, task TEXT NOT NULL DEFAULT '', job BIGINT NOT NULL DEFAULT 0, worker TEXT NOT NULL DEFAULT '',
		losses INTEGER NOT NULL DEFAULT 0, batches BIGINT NOT NULL DEFAULT 0, leaves BOOLEAN NOT NULL DEFAULT FALSE,
		started_ms BIGINT NOT NULL DEFAULT 0, ended_ms BIGINT NOT NULL DEFAULT 0,
		status TEXT NOT NULL DEFAULT '', result BLOB, shown BLOB, handoff BLOB, entry BLOB, written BLOB, export BLOB,
		PRIMARY KEY (run, address))`,
	`CREATE INDEX corbel_turns_by_stack ON corbel_turns (deployment, address)`,
	`CREATE INDEX corbel_turns_open ON corbel_turns (state, deployment) WHERE state IN ('queued', 'running')`,
	`CREATE TABLE corbel_server_events (run TEXT NOT NULL, last_seq BIGINT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (run, last_seq))`,
	`CREATE TABLE corbel_workers (
		id TEXT PRIMARY KEY, host TEXT NOT NULL, pid INTEGER NOT NULL, pool TEXT NOT NULL, parallel INTEGER NOT NULL,
		seen_ms BIGINT NOT NULL, timeout_ms BIGINT NOT NULL)`,
	`CREATE TABLE corbel_tokens (
		id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, name TEXT NOT NULL, role TEXT NOT NULL, deployment TEXT NOT NULL,
		created_ms BIGINT NOT NULL, revoked_ms BIGINT NOT NULL DEFAULT 0)`,
	`CREATE TABLE corbel_sign_ins (hash TEXT PRIMARY KEY, token TEXT NOT NULL, expires_ms BIGINT NOT NULL)`,
	`CREATE TABLE corbel_audit (
		id TEXT PRIMARY KEY, time_ms BIGINT NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL,
		deployment TEXT NOT NULL, run TEXT NOT NULL, detail TEXT NOT NULL)`,
	`CREATE INDEX corbel_audit_by_deployment ON corbel_audit (deployment, id)`,
}, {
	// gatherOldSecrets fills this in.
	`ALTER TABLE corbel_deployment_keys ADD COLUMN secrets BLOB`,
}, {
	`ALTER TABLE corbel_deployments ADD COLUMN edits BLOB`,
}, {
	`ALTER TABLE corbel_server_runs ADD COLUMN ref TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_server_runs ADD COLUMN pull INTEGER NOT NULL DEFAULT 0`,
	`ALTER TABLE corbel_server_runs ADD COLUMN pushed BOOLEAN NOT NULL DEFAULT FALSE`,
	`ALTER TABLE corbel_turns ADD COLUMN showing BLOB`,
	`ALTER TABLE corbel_tokens ADD COLUMN person TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_tokens ADD COLUMN grants TEXT NOT NULL DEFAULT 'null'`,
	`ALTER TABLE corbel_tokens ADD COLUMN expires_ms BIGINT NOT NULL DEFAULT 0`,
	// An errand may be taken from ready_ms on, and is queued again at due_ms.
	`CREATE TABLE corbel_errands (
		deployment TEXT NOT NULL, subject TEXT NOT NULL, notice BLOB, asked BIGINT NOT NULL DEFAULT 1,
		holder TEXT NOT NULL DEFAULT '', ready_ms BIGINT NOT NULL DEFAULT 0, due_ms BIGINT NOT NULL,
		failures INTEGER NOT NULL DEFAULT 0, failing_ms BIGINT NOT NULL DEFAULT 0,
		limited BOOLEAN NOT NULL DEFAULT FALSE, trouble BLOB, PRIMARY KEY (deployment, subject))`,
	`CREATE TABLE corbel_deliveries (
		deployment TEXT NOT NULL, id TEXT NOT NULL, subject TEXT NOT NULL, waiting BOOLEAN NOT NULL,
		data BLOB NOT NULL, PRIMARY KEY (deployment, id))`,
	`CREATE TABLE corbel_pulls (
		deployment TEXT NOT NULL, number INTEGER NOT NULL, plan_run TEXT NOT NULL DEFAULT '',
		push_run TEXT NOT NULL DEFAULT '', merged BOOLEAN NOT NULL DEFAULT FALSE, state BLOB,
		PRIMARY KEY (deployment, number))`,
}, {
	`ALTER TABLE corbel_deployments ADD COLUMN shape_commit TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_deployments ADD COLUMN shape_error BLOB`,
	`ALTER TABLE corbel_deployed ADD COLUMN failed_check TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_deployed ADD COLUMN applied BLOB`,
	`ALTER TABLE corbel_deployed ADD COLUMN applied_source TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_deployed ADD COLUMN applied_as TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_deployed ADD COLUMN whole_commit TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_deployed ADD COLUMN whole_sum TEXT NOT NULL DEFAULT ''`,
	`ALTER TABLE corbel_deployed ADD COLUMN whole_us BIGINT NOT NULL DEFAULT 0`,
	`ALTER TABLE corbel_server_runs ADD COLUMN drifted INTEGER NOT NULL DEFAULT 0`,
	// fillOldRows completes the rows that these mark.
	`UPDATE corbel_deployed SET whole_us = -1`,
	`UPDATE corbel_server_runs SET drifted = -1 WHERE action = 'drift'`,
}, {
	`ALTER TABLE corbel_sources ADD COLUMN in_parts BOOLEAN NOT NULL DEFAULT FALSE`,
	`CREATE TABLE corbel_parts (name TEXT PRIMARY KEY, data BLOB NOT NULL)`,
	`CREATE TABLE corbel_part_uses (
		source TEXT NOT NULL, part TEXT NOT NULL, noted_ms BIGINT NOT NULL, PRIMARY KEY (source, part))`,
	`CREATE INDEX corbel_part_uses_by_part ON corbel_part_uses (part)`,
	`ALTER TABLE corbel_turns ADD COLUMN vicinity BLOB`,
}, {
	// These two are NULL for the runs from before them, whose terms say the same.
	`ALTER TABLE corbel_server_runs ADD COLUMN plans_destroy BOOLEAN`,
	`ALTER TABLE corbel_server_runs ADD COLUMN targeted BOOLEAN`,
	// These let fillOldRows, at each start, find that nothing is left without reading every row.
	`CREATE INDEX corbel_server_runs_unfilled ON corbel_server_runs (id) WHERE drifted < 0`,
	`CREATE INDEX corbel_deployed_unfilled ON corbel_deployed (deployment) WHERE whole_us < 0`,
}, {
	`ALTER TABLE corbel_deployed ADD COLUMN checked BOOLEAN NOT NULL DEFAULT FALSE`,
	// A turn with changes and no drift may have been unable to tell, so only the next check settles its stack.
	`UPDATE corbel_deployed SET checked = TRUE WHERE drifted OR (deployment, id) IN (
		SELECT deployment, id FROM corbel_turns WHERE task = 'drift' AND status = 'unchanged')`,
}}
