package view

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/corbel-iac/corbel/internal/server/api"
)

// Logger returns the log of a server or worker, on standard error: text on a
// terminal, and else a line of JSON for each entry.
func (v *View) Logger() *slog.Logger {
	options := &slog.HandlerOptions{}
	if v.Verbose {
		options.Level = slog.LevelDebug
	}
	if IsTerminal(v.Err) && !v.JSON {
		return slog.New(slog.NewTextHandler(v.Err, options))
	}
	return slog.New(slog.NewJSONHandler(v.Err, options))
}

// Tokens lists a server's tokens.
func (v *View) Tokens(tokens []api.Token) {
	if v.JSON {
		v.Encode(append([]api.Token{}, tokens...))
		return
	}
	if len(tokens) == 0 {
		v.Line("There are no tokens; `corbel token create --role admin` makes one.")
		return
	}
	rows := [][]string{{"ID", "NAME", "ROLE", "DEPLOYMENT", "CREATED", "REVOKED"}}
	for _, t := range tokens {
		revoked := ""
		if !t.Revoked.IsZero() {
			revoked = t.Revoked.Local().Format(time.DateTime)
		}
		deployment := cmp.Or(t.Deployment, "(all)")
		created := t.Created.Local().Format(time.DateTime)
		rows = append(rows, []string{t.ID, printable(t.Name), string(t.Role), deployment, created, revoked})
	}
	v.print(v.table(rows))
}
