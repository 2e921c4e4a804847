package routes

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/corbel-iac/corbel/internal/server/api"
)

type callerKey struct{}

// caller is who made a request. The request's log line reads it afterwards.
type caller struct {
	api.Token
	// check authenticates the caller again.
	check func(context.Context) (api.Token, error)
}

func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

func actorOf(ctx context.Context) string { return callerOf(ctx).Actor() }

// authenticated wants a token, or a session, for everything under /api, routes or not.
func (s *server) authenticated(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/api/") {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		c, err := callerOf(r.Context()), api.Refuse(http.StatusUnauthorized, "send a token, as Authorization: Bearer TOKEN; `corbel token create` makes one")
		if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			c.check = func(ctx context.Context) (api.Token, error) {
				return s.Backend.Authenticate(ctx, strings.TrimSpace(secret))
			}
		} else if session := s.sessionOf(r); session != "" {
			c.check = func(ctx context.Context) (api.Token, error) { return s.Backend.SignedIn(ctx, session) }
		}
		if c.check != nil {
			c.Token, err = c.check(r.Context())
		}
		if err != nil {
			s.refuse(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// refuse answers as a route does, for what is none.
func (s *server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal := s.refusal(r.Context(), err)
	if w.Header().Set("Content-Type", "application/problem+json"); refusal.GetStatus() == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	w.WriteHeader(refusal.GetStatus())
	_ = json.NewEncoder(w).Encode(refusal) // the client may have gone
}

// authorised runs before a request's body is read.
func (s *server) authorised(e endpoint) func(huma.Context, func(huma.Context)) {
	return func(request huma.Context, next func(huma.Context)) {
		ctx := request.Context()
		err := needs(ctx, e.role)
		if err == nil && e.whole {
			err = reaches(ctx, "")
		}
		if name := request.Param("name"); err == nil && name != "" {
			if err = reaches(ctx, name); err == nil && api.CheckName(name) != nil {
				err = api.NotFound("deployment", name)
			}
		}
		if id := request.Param("id"); err == nil && id != "" {
			var run api.RunBrief
			if err = api.NotFound("run", id); plainText(id) {
				run, err = s.Backend.Brief(ctx, id)
			}
			if err == nil {
				err = reaches(ctx, run.Deployment)
			}
		}
		if u := request.URL(); err == nil && (!plainText(u.Path) || !plainText(u.Query().Get("cursor"))) {
			err = api.Invalid("the path or the cursor is not text")
		}
		if err != nil {
			refusal := s.refusal(ctx, err)
			_ = huma.WriteErr(s.api, request, refusal.GetStatus(), refusal.Error()) // the client may have gone
			return
		}
		next(request)
	}
}

// plainText is false of what PostgreSQL cannot take as text.
func plainText(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }

func needs(ctx context.Context, role api.Role) error {
	if has := callerOf(ctx).Role; !has.Covers(role) {
		return api.Refuse(http.StatusForbidden, "this needs the role %s, and the token has %s", role, has)
	}
	return nil
}

// reaches takes "" for the whole installation.
func reaches(ctx context.Context, deployment string) error {
	if c := callerOf(ctx); !c.Reaches(deployment) {
		return api.Refuse(http.StatusForbidden, "this token is for the deployment %q alone", c.Deployment)
	}
	return nil
}
