package routes

import (
	"net"
	"net/http"
	"strings"

	"github.com/corbel-iac/corbel/internal/server/api"
)

// policy lets a page load nothing but this server's own files, run nothing inline,
// and make no markup from a string. The one Trusted Types policy names a worker's script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
	"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types worker"

// guarded refuses what another site has a browser send.
func (s *server) guarded(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Referrer-Policy", "same-origin")
		switch {
		case s.Loopback != nil && !s.ownHost(r.Host):
			s.refuse(w, r, api.Refuse(http.StatusMisdirectedRequest, "corbel ui answers only as localhost or %s",
				s.Loopback.IP))
		case origins.Check(r) != nil:
			s.refuse(w, r, api.Refuse(http.StatusForbidden, "this request came from a page of another site"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// ownHost reports whether a Host header is localhost or a loopback address. Any other name
// could be pointed here by someone else's DNS. The port is not checked, since a tunnel may change it.
func (s *server) ownHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(strings.Trim(host, "[]")).IsLoopback()
}

func (s *server) withPages(routes *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		if reads && s.Pages != nil && !strings.HasPrefix(r.URL.Path, "/api/") {
			if _, pattern := routes.Handler(r); pattern == "" {
				s.Pages.ServeHTTP(w, r)
				return
			}
		}
		routes.ServeHTTP(w, r)
	})
}
