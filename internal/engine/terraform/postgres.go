package terraform

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/lock"
	"github.com/corbel-iac/corbel/internal/proc"
)

// postgres works round two faults of Terraform's pg backend, with its locking
// left on. Concurrent inits race to create a shared sequence, so corbel takes
// turns at them. And a state that has no row yet is locked by a lock on the whole
// database, so corbel gives it an empty row for as long as the tool runs.
//
// If corbel cannot connect it does neither, and leaves the tool to report why.
type postgres struct {
	connection               string
	schema, table, workspace string
}

func newPostgres(st *stack, b *backend) *postgres {
	setting := func(argument, variable, fallback string) string {
		return cmp.Or(b.text(argument), proc.Getenv(st.env, variable), fallback)
	}
	return &postgres{
		connection: withEnvironment(setting("conn_str", "PG_CONN_STR", ""), st.env),
		schema:     setting("schema_name", "PG_SCHEMA_NAME", "terraform_remote_state"),
		table:      setting("table_name", "PG_TABLE_NAME", "states"),
		workspace:  st.Workspace,
	}
}

// withEnvironment adds the PG* variables of the stack's own environment, which
// the driver would not see, underneath a connection string.
func withEnvironment(connection string, env []string) string {
	u, err := url.Parse(connection)
	isURL := err == nil && strings.HasPrefix(u.Scheme, "postgres")
	keys := []string{"host", "port", "dbname", "user", "password", "sslmode", "sslrootcert", "sslcert", "sslkey"}
	for _, key := range keys {
		text := proc.Getenv(env, "PG"+strings.ToUpper(strings.Replace(key, "dbname", "database", 1)))
		if text == "" {
			continue
		}
		if !isURL {
			connection = key + "='" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "' " + connection
			continue
		}
		password, _ := u.User.Password()
		inURL := map[string]string{
			"host":     u.Hostname(),
			"port":     u.Port(),
			"dbname":   strings.TrimPrefix(u.Path, "/"),
			"user":     u.User.Username(),
			"password": password,
		}
		if query := u.Query(); inURL[key] == "" && !query.Has(key) {
			query.Set(key, text)
			u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
			connection = u.String()
		}
	}
	return connection
}

func (p *postgres) target() engine.Target {
	config, err := pgx.ParseConfig(p.connection)
	if err != nil {
		return engine.Target{Location: "pg(schema=" + p.schema + ")"}
	}
	server := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	location := fmt.Sprintf("pg(%s/%s, schema=%s", server, cmp.Or(config.Database, config.User), p.schema)
	if p.table != "states" {
		location += ", table=" + p.table
	}
	if p.workspace != "default" {
		location += ", workspace=" + p.workspace
	}
	return engine.Target{Location: location + ")", Exclusive: true}
}

func (p *postgres) password() string {
	if config, err := pgx.ParseConfig(p.connection); err == nil {
		return config.Password
	}
	return ""
}

const connectTimeout = 20 * time.Second

func (p *postgres) connect(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return pgx.Connect(ctx, p.connection)
}

// serializeInit calls f while no other corbel, on any machine, is in it for this database.
func (p *postgres) serializeInit(ctx context.Context, log engine.Log, f func() error) error {
	conn, err := p.connect(ctx)
	if err == nil {
		defer conn.Close(context.WithoutCancel(ctx))
		// Two-integer keys are apart from the backend's own. Once the table is
		// there, nothing is left to race for.
		const statement = `SELECT pg_advisory_lock(` + lock.PostgresClass + `, 1) WHERE to_regclass($1) IS NULL`
		_, err = conn.Exec(ctx, statement, p.tableName())
	}
	if err != nil {
		log.Debug("not taking turns at init: " + err.Error())
	}
	return f()
}

func (p *postgres) tableName() string { return pgx.Identifier{p.schema, p.table}.Sanitize() }

// withPlaceholderRow calls f with a row in place for the state, and removes the row again if
// the tool has not written to it. lineage is that of the empty state in it.
func (p *postgres) withPlaceholderRow(ctx context.Context, log engine.Log, lineage string, f func() error) error {
	empty := fmt.Sprintf(`{"version":4,"terraform_version":"1.0.0","serial":0,"lineage":%q,"outputs":{},"resources":[]}`,
		lineage)
	execute := func(ctx context.Context, statement string) (rows int64) {
		conn, err := p.connect(ctx)
		if err == nil {
			defer conn.Close(ctx)
			tag, execErr := conn.Exec(ctx, statement, p.workspace, empty)
			rows = tag.RowsAffected()
			err = execErr
		}
		if err != nil {
			log.Debug("not preparing the state's row: " + err.Error())
		}
		return rows
	}
	insert := `INSERT INTO ` + p.tableName() + ` (name, data) SELECT $1::text, $2::text
		WHERE NOT EXISTS (SELECT 1 FROM ` + p.tableName() + ` WHERE name = $1::text)`
	// CASE keeps the lock from being tried on any other row.
	remove := `DELETE FROM ` + p.tableName() + `
		WHERE CASE WHEN name = $1 AND data = $2 THEN pg_try_advisory_xact_lock(id) ELSE false END`
	if execute(ctx, insert) > 0 {
		defer execute(context.WithoutCancel(ctx), remove)
	}
	return f()
}
