package ui_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/servertest"
)

type answer struct {
	status  int
	header  http.Header
	cookies []*http.Cookie
	body    string
}

// ask makes a request with headers given as name, value, ..., and follows no redirect.
func ask(t *testing.T, want int, method, url, body string, headers ...string) answer {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultTransport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	if response.StatusCode != want {
		t.Fatalf("%s %s with %q: %s, want %d\n%s", method, url, headers, response.Status, want, text)
	}
	return answer{response.StatusCode, response.Header, response.Cookies(), string(text)}
}

// cookie checks the one that was set, and returns it as a request has it.
func (a answer) cookie(t *testing.T, secure bool) string {
	t.Helper()
	if len(a.cookies) != 1 || !a.cookies[0].HttpOnly || a.cookies[0].SameSite != http.SameSiteStrictMode || a.cookies[0].Secure != secure {
		t.Fatalf("the cookies are %v", a.cookies)
	}
	return a.cookies[0].Name + "=" + a.cookies[0].Value
}

func TestSessionsOfSeveralServers(t *testing.T) {
	t.Parallel()
	site := servertest.OnPostgres(t, corbel)
	first := site.Server("--no-worker")
	one, other, admin := first.URL, site.Server("--no-worker").URL, site.Admin(first)
	var token api.IssuedToken
	admin.Do(http.MethodPost, "/tokens", api.NewToken{Role: api.Admin}, &token)
	given := `{"token": "` + token.Secret + `"}`
	const whoami = api.Prefix + "/whoami"

	ask(t, http.StatusUnauthorized, "POST", one+"/session", `{"token": "corbel_wrong"}`)
	ask(t, http.StatusUnprocessableEntity, "POST", one+"/session", "token=x")
	ask(t, http.StatusNotFound, "GET", one+"/enter?key="+token.Secret, "")
	ask(t, http.StatusOK, "POST", one+"/session", given, "X-Forwarded-Proto", "https").cookie(t, true)
	kept := ask(t, http.StatusOK, "POST", one+"/session", given, "Origin", "https://corbel.example", "Sec-Fetch-Site", "same-origin").cookie(t, true)
	cookie := ask(t, http.StatusOK, "POST", one+"/session", given).cookie(t, false)
	_, secret, _ := strings.Cut(cookie, "=")
	ask(t, http.StatusOK, "GET", other+whoami, "", "Cookie", cookie)
	ask(t, http.StatusUnauthorized, "GET", other+whoami, "", "Authorization", "Bearer "+secret)
	ask(t, http.StatusUnauthorized, "GET", other+whoami, "", "Cookie", "corbel_session="+token.Secret)

	for _, from := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}, {"Origin", "null"}} {
		ask(t, http.StatusForbidden, "POST", one+api.Prefix+"/tokens", `{"role": "admin"}`, append(from, "Cookie", cookie)...)
		ask(t, http.StatusForbidden, "POST", one+"/session", given, from...)
		ask(t, http.StatusForbidden, "DELETE", one+"/session", "", append(from, "Cookie", cookie)...)
	}
	ask(t, http.StatusCreated, "POST", one+api.Prefix+"/tokens", `{"role": "viewer"}`, "Origin", one, "Cookie", cookie)

	ask(t, http.StatusOK, "DELETE", other+"/session", "", "Cookie", cookie)
	ask(t, http.StatusUnauthorized, "GET", one+whoami, "", "Cookie", cookie)
	ask(t, http.StatusOK, "GET", one+whoami, "", "Cookie", kept)
	admin.Do(http.MethodDelete, "/tokens/"+token.ID, nil, nil)
	ask(t, http.StatusUnauthorized, "GET", other+whoami, "", "Cookie", kept)

	policy := ask(t, http.StatusOK, "GET", one+"/runs/any", "").header.Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'; script-src 'self'; style-src 'self';") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}
