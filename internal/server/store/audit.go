package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/corbel-iac/corbel/internal/server/api"
)

// audit records an act in the transaction that carries it out.
func (c *session) audit(e api.AuditEntry) {
	now := time.Now()
	id := fmt.Sprintf("%020d%s", now.UnixNano(), rand.Text()[:4])
	c.exec(`INSERT INTO corbel_audit VALUES ($1, $2, $3, $4, $5, $6, $7)`,
		id, now.UnixMilli(), e.Actor, e.Action, e.Deployment, e.Run, e.Detail)
}

// Audit records an act that changes nothing, such as the reading of a secret.
func (s *Store) Audit(ctx context.Context, e api.AuditEntry) error {
	return s.write(ctx, func(c *session) error {
		c.audit(e)
		return nil
	})
}

// AuditLog lists the entries before a cursor, the latest first; those of one
// deployment if it is named.
func (s *Store) AuditLog(ctx context.Context, deployment string, page api.Paging) (all []api.AuditEntry, err error) {
	const query = `SELECT id, time_ms, actor, action, deployment, run, detail FROM corbel_audit
		WHERE id < $1 AND ($2 = '' OR deployment = $2) ORDER BY id DESC LIMIT $3`
	err = s.read(ctx, func(c *session) error {
		for scan := range c.rows(query, cmp.Or(page.Cursor, "9"), deployment, page.Limit+1) {
			var e api.AuditEntry
			var at int64
			scan(&e.ID, &at, &e.Actor, &e.Action, &e.Deployment, &e.Run, &e.Detail)
			e.Time = timeOf(at)
			all = append(all, e)
		}
		return nil
	})
	return all, err
}
