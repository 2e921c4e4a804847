package server_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
)

// signInAccess is access for the routes of single sign-on, which the OpenAPI document does not have. They are
// for people who have no token yet, so each answers everyone alike, and no token takes the place of a sign-in.
var signInAccess = map[string]struct {
	status int
	// leadsTo is in the address to which the browser is sent, and cookie starts the one cookie that is set.
	leadsTo, cookie string
}{
	"GET /oidc/start":    {status: http.StatusSeeOther, leadsTo: "/authorize?", cookie: "corbel_sign_in_"},
	"GET /oidc/callback": {status: http.StatusSeeOther, leadsTo: "/?sign_in=expired"},
	"POST /oidc/token":   {status: http.StatusUnauthorized},
}

// withIdentityProvider returns a server's flags for a stand-in that says where people sign in, and admits nobody.
func withIdentityProvider(t *testing.T, site *Site) []string {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"issuer": "http://%s", "authorization_endpoint": "http://%[1]s/authorize"}`, r.Host)
	}))
	t.Cleanup(provider.Close)
	site.Env = append(site.Env, "CORBEL_OIDC_CLIENT_SECRET=client-secret")
	return []string{"--oidc-issuer", provider.URL, "--oidc-client-id", "corbel", "--oidc-role", "ops=admin"}
}

func checkSignInRoutes(t *testing.T, url string, tokens []api.IssuedToken) {
	t.Helper()
	// send gives the token in each place that a route reads. It follows no redirect.
	send := func(method, path, secret string, header http.Header) (status int, answer http.Header) {
		body, err := json.Marshal(api.LoginProof{Code: secret, Verifier: secret})
		Check(t, err)
		address := url + path + "?state=s&code=" + secret
		request, err := http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(string(body)))
		Check(t, err)
		request.Header = header
		if secret != "" {
			request.Header.Set("Authorization", "Bearer "+secret)
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		Check(t, err)
		defer response.Body.Close()
		return response.StatusCode, response.Header
	}

	for route, want := range signInAccess {
		method, path, _ := strings.Cut(route, " ")
		for _, token := range tokens {
			status, header := send(method, path, token.Secret, http.Header{})
			hasCookie := len(header.Values("Set-Cookie")) == min(1, len(want.cookie)) &&
				strings.HasPrefix(header.Get("Set-Cookie"), want.cookie)
			leadsThere := strings.Contains(header.Get("Location"), want.leadsTo)
			if status != want.status || !hasCookie || !leadsThere || header.Get("Cache-Control") != "no-store" {
				t.Errorf("%s as %q of %q: %d %v, want %+v", route, token.Role, token.Deployment, status, header, want)
			}
		}
		if status, _ := send(http.MethodPut, path, "", http.Header{}); status != http.StatusMethodNotAllowed {
			t.Errorf("PUT %s: %d", path, status)
		}
	}
	fromAnotherSite := http.Header{"Sec-Fetch-Site": {"cross-site"}}
	if status, _ := send(http.MethodPost, api.LoginPath, "", fromAnotherSite); status != http.StatusForbidden {
		t.Errorf("a page of another site that posts to %s gets %d", api.LoginPath, status)
	}
}
