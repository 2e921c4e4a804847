package server_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/server/api"
	. "github.com/corbel-iac/corbel/internal/server/servertest"
)

// access is who may use each route, as the manual has it. A route that is missing
// here fails the test.
var access = map[string]struct {
	role api.Role
	// anyDeployment is true if a token for another deployment may use it too.
	anyDeployment bool
	// installation is true if no token for a deployment may.
	installation bool
	// signed is true if the route takes a forge's signature, and no token will do.
	signed bool
}{
	"POST /hooks/{name}":                               {signed: true},
	"GET /deployments/{name}/deliveries":               {role: api.Viewer},
	"GET /deployments/{name}/notify-secret":            {role: api.Admin},
	"GET /whoami":                                      {role: api.Viewer, anyDeployment: true},
	"GET /deployments":                                 {role: api.Viewer, anyDeployment: true},
	"POST /deployments":                                {role: api.Admin},
	"GET /deployments/{name}":                          {role: api.Viewer},
	"PATCH /deployments/{name}":                        {role: api.Admin},
	"DELETE /deployments/{name}":                       {role: api.Admin},
	"GET /deployments/{name}/outputs":                  {role: api.Viewer},
	"GET /deployments/{name}/resources":                {role: api.Viewer},
	"GET /deployments/{name}/stacks":                   {role: api.Viewer},
	"GET /deployments/{name}/stacks/{address}":         {role: api.Viewer},
	"GET /deployments/{name}/stacks/{address}/runs":    {role: api.Viewer},
	"DELETE /deployments/{name}/stacks/{address}":      {role: api.Admin},
	"PUT /deployments/{name}/stacks/{address}/state":   {role: api.Admin},
	"POST /deployments/{name}/stacks/{address}/repair": {role: api.Admin},
	"GET /deployments/{name}/state":                    {role: api.Admin},
	"GET /deployments/{name}/runs":                     {role: api.Viewer},
	"POST /deployments/{name}/runs":                    {role: api.Operator},
	"GET /runs/{id}":                                   {role: api.Viewer},
	"GET /runs/{id}/plans":                             {role: api.Viewer},
	"GET /runs/{id}/events":                            {role: api.Viewer},
	"POST /runs/{id}/approve":                          {role: api.Operator},
	"POST /runs/{id}/decline":                          {role: api.Operator},
	"POST /runs/{id}/cancel":                           {role: api.Operator},
	"GET /audit":                                       {role: api.Admin, anyDeployment: true},
	"GET /workers":                                     {role: api.Admin, installation: true},
	"GET /tokens":                                      {role: api.Admin, installation: true},
	"POST /tokens":                                     {role: api.Admin, installation: true},
	"DELETE /tokens/{token}":                           {role: api.Admin, installation: true},
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	Check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Check(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", url, response.Status)
	}
	return string(text)
}

func TestWhoMayUseEachRoute(t *testing.T) {
	t.Parallel()
	site := New(t, corbel)
	server := site.Server(withIdentityProvider(t, site)...)
	admin, repo := site.Admin(server), site.Repo("commands", commands)
	for _, name := range []string{"own", "other"} {
		admin.Deploy(name, api.Settings{GitURL: repo.Dir, Env: newGates(t).env()})
	}
	run := admin.Finish("own", apply, api.Succeeded)
	issue := func(role api.Role, deployment string) (token api.IssuedToken) {
		admin.Do(http.MethodPost, "/tokens", api.NewToken{Role: role, Deployment: deployment}, &token)
		return token
	}
	revoked := issue(api.Admin, "")
	site.Corbel("token", "revoke", "--data", site.Data(), revoked.ID)
	tokens := []api.IssuedToken{{}, {Secret: "corbel_wrong"}, {Secret: revoked.Secret}}
	for _, role := range api.Roles {
		tokens = append(tokens, issue(role, ""), issue(role, "own"), issue(role, "other"))
	}

	var document struct {
		Paths map[string]map[string]struct {
			Role api.Role `json:"x-role"`
		}
	}
	Check(t, json.Unmarshal([]byte(fetch(t, server.URL+"/openapi.json")), &document))
	untried := maps.Clone(access)
	for path, methods := range document.Paths {
		for method, operation := range methods {
			method, path := strings.ToUpper(method), strings.TrimPrefix(path, api.Prefix)
			rule := access[method+" "+path]
			delete(untried, method+" "+path)
			if rule.role != operation.Role {
				t.Errorf("%s %s is documented for %q, want %q", method, path, operation.Role, rule.role)
			}
			// Each body is valid, so that only the token decides; none destroys anything.
			body := map[string]any{
				"POST /deployments": api.NewDeployment{Name: "own", Settings: api.Settings{GitURL: repo.Dir}}, "PATCH /deployments/{name}": api.DeploymentPatch{},
				"PUT /deployments/{name}/stacks/{address}/state": struct{}{},
				"POST /runs/{id}/decline":                        api.Decline{Digest: "x", Stacks: []string{"x"}},
				"POST /deployments/{name}/runs":                  plan, "POST /runs/{id}/approve": api.Approval{Digest: "x"}, "POST /tokens": api.NewToken{Role: api.Viewer},
			}[method+" "+path]
			path = strings.NewReplacer("{name}", "own", "{id}", run.ID, "{address}", "second", "{token}", revoked.ID).Replace(path)
			for _, token := range tokens {
				want := []int{http.StatusOK, http.StatusConflict}
				if token.Role == "" || rule.signed {
					want = []int{http.StatusUnauthorized}
				} else if slices.Index(api.Roles, token.Role) < slices.Index(api.Roles, rule.role) ||
					token.Deployment != "" && rule.installation || token.Deployment == "other" && !rule.anyDeployment {
					want = []int{http.StatusForbidden}
				}
				got := http.StatusOK
				if err := admin.As(token.Secret).Call(t.Context(), method, path, body, nil); err != nil {
					refusal, ok := errors.AsType[*api.Error](err)
					if !ok {
						t.Fatal(err)
					}
					got = refusal.Status
				}
				if !slices.Contains(want, got) {
					t.Errorf("%s %s as %q of %q: %d, want %v", method, path, token.Role, token.Deployment, got, want)
				}
			}
		}
	}
	if len(untried) > 0 {
		t.Errorf("the OpenAPI document lacks %v", untried)
	}
	checkSignInRoutes(t, server.URL, tokens)

	other := admin.As(issue(api.Admin, "other").Secret)
	admin.As("").Refused(http.StatusUnauthorized, "token", http.MethodGet, "/no/such/route", nil)
	other.Refused(http.StatusForbidden, "alone", http.MethodGet, "/audit?deployment=own", nil)
	if listed := List[api.Deployment](other, "/deployments"); len(listed) != 1 || listed[0].Name != "other" {
		t.Errorf("a deployment's token lists %+v", listed)
	}
	for _, entry := range List[api.AuditEntry](other, "/audit") {
		if entry.Deployment != "other" {
			t.Errorf("a deployment's token reads %+v", entry)
		}
	}
	contains(t, "the health", fetch(t, server.URL+"/healthz"), "ok")
	metrics := fetch(t, server.URL+"/metrics")
	contains(t, "the metrics", metrics, `corbel_runs{action="apply",status="succeeded"} 1`, "corbel_workers 1", `corbel_http_requests_total{route="GET /api/v1/runs/{id}",code="401"}`)
	lacks(t, "the metrics", metrics, "/own")
	contains(t, "the list", site.Corbel("token", "list", "--data", site.Data()), revoked.ID)
	lacks(t, "the server's files", filesOf(t, site.Data())+server.Log(), admin.Token, tokens[4].Secret)
}

func TestRefusedRequests(t *testing.T) {
	t.Parallel()
	site := New(t, corbel)
	c, repo := site.Admin(site.Server()), site.Repo("commands", commands)
	for text, settings := range map[string]api.Settings{
		"no --allow-repo":     {GitURL: t.TempDir()},
		"must be an https":    {GitURL: "--upload-pack=touch /tmp/x"},
		"has . or ..":         {GitURL: repo.Dir + "/../../other"},
		"not a valid git ref": {Ref: "--upload-pack=x"},
		"path: ":              {Path: "../.."},
		"var_files: ":         {VarFiles: []string{"/etc/hostname"}},
		"is not a name":       {Vars: Values(t, `{"a b": 1}`)},
		"is in vars too":      {Vars: Values(t, `{"a": 1}`), SecretVars: Values(t, `{"a": 1}`)},
		"env: ":               {Env: map[string]string{"A=B": ""}},
		"timeout: ":           {Timeout: "30"},
		"drift_schedule: ":    {DriftSchedule: "TZ=UTC"},
		"whose day comes":     {DriftSchedule: "0 0 30 2 *"},
		"backend.type":        {Backend: &api.Backend{Type: `s3" {`}},
	} {
		settings.GitURL = cmp.Or(settings.GitURL, repo.Dir)
		c.Refused(http.StatusUnprocessableEntity, text, http.MethodPost, "/deployments", api.NewDeployment{Name: "a", Settings: settings})
	}
	c.Refused(http.StatusUnprocessableEntity, "name", http.MethodPost, "/deployments", api.NewDeployment{Name: "../a", Settings: api.Settings{GitURL: repo.Dir}})
	c.Refused(http.StatusRequestEntityTooLarge, "", http.MethodPost, "/deployments", api.NewDeployment{Name: strings.Repeat("a", api.MaxBodyBytes)})
	c.Deploy("a", api.Settings{GitURL: repo.Dir, Ref: "gone"})
	c.Refused(http.StatusConflict, "already", http.MethodPost, "/deployments", api.NewDeployment{Name: "a", Settings: api.Settings{GitURL: repo.Dir}})
	c.Refused(http.StatusUnprocessableEntity, `no branch or tag "gone"`, http.MethodPost, "/deployments/a/runs", plan)
	c.Refused(http.StatusUnprocessableEntity, "action", http.MethodPost, "/deployments/a/runs", api.RunRequest{Action: api.StateWork})
	c.Refused(http.StatusUnprocessableEntity, "drift takes no", http.MethodPost, "/deployments/a/runs", api.RunRequest{Action: api.Drift, NoRefresh: true})
	c.Refused(http.StatusUnprocessableEntity, "cursor", http.MethodGet, "/deployments/a/runs?cursor=x", nil)
	for _, path := range []string{"/deployments/b", "/deployments/b/runs", "/deployments/b/outputs", "/deployments/a/stacks/x", "/runs/x", "/runs/x/events", "/runs/%00"} {
		c.Refused(http.StatusNotFound, "there is no", http.MethodGet, path, nil)
	}

	c.Do(http.MethodPatch, "/deployments/a", api.DeploymentPatch{Ref: new("main"), Vars: Values(t, `{"typo": 1}`)}, nil)
	contains(t, "the error", c.Finish("a", plan, api.Failed).Error, `The deployment sets "typo"`)
	c.Do(http.MethodPatch, "/deployments/a", api.DeploymentPatch{Vars: Values(t, `{"typo": null}`)}, nil)
	contains(t, "the error", c.Finish("a", api.RunRequest{Action: api.Plan, Select: []string{"frist"}}, api.Failed).Error, "first")
	repo.Commit(map[string]string{"corbel.hcl": "project \"p\" {}\nstack \"exec\" {\n"})
	broken := c.Finish("a", apply, api.Failed)
	contains(t, "the error, in the log", logOf(c.Events(broken.ID)), "corbel.hcl:2", `"type":"summary"`)
	if runs := List[api.RunBrief](c, "/deployments/a/runs"); len(runs) != 3 || runs[0].ID != broken.ID {
		t.Errorf("the runs are %+v", runs)
	}
}

func TestIdempotencyKey(t *testing.T) {
	t.Parallel()
	site, g := New(t, corbel), newGates(t)
	c := site.Admin(site.Server())
	c.Deploy("a", api.Settings{GitURL: site.Repo("commands", commands).Dir, Env: g.env()})
	post := func(body string) (answer struct {
		ID     string
		Detail string
	}) {
		request, _ := http.NewRequest(http.MethodPost, c.URL+"/api/v1/deployments/a/runs", strings.NewReader(body))
		request.Header = http.Header{"Authorization": {"Bearer " + c.Token}, "Idempotency-Key": {"order-17"}}
		response, err := http.DefaultClient.Do(request)
		if err == nil {
			defer response.Body.Close()
			err = json.NewDecoder(response.Body).Decode(&answer)
		}
		if err != nil {
			t.Error(err)
		}
		return answer
	}
	ids := make(chan string)
	for range 6 {
		go func() { ids <- post(`{"action": "apply", "auto_approve": true}`).ID }()
	}
	first := <-ids
	for range 5 {
		if id := <-ids; id != first {
			t.Errorf("one key started %q and %q", first, id)
		}
	}
	c.Await(first, api.Succeeded)
	contains(t, "the refusal", post(`{"action": "destroy"}`).Detail, "another request")
	if runs := List[api.RunBrief](c, "/deployments/a/runs"); len(runs) != 1 {
		t.Errorf("the runs are %+v", runs)
	}
}
