package servertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/testenv"
)

// Client is an api.Client whose errors end the test.
type Client struct {
	*api.Client
	T testing.TB
}

// Admin returns a client of a server, with the site's admin token.
func (s *Site) Admin(server *Process) Client {
	s.T.Helper()
	if s.admin == "" {
		s.admin = s.Token(api.Admin, "")
	}
	return Client{&api.Client{URL: server.URL, Token: s.admin, Patience: time.Minute}, s.T}
}

// In returns the client for a subtest.
func (c Client) In(t testing.TB) Client { return Client{c.Client, t} }

// As returns the client with another token.
func (c Client) As(token string) Client {
	return Client{&api.Client{URL: c.URL, Token: token, Patience: c.Patience}, c.T}
}

// Do makes a request that must succeed.
func (c Client) Do(method, path string, body, into any) {
	c.T.Helper()
	err := c.Retry(c.T.Context(), func() error { return c.Call(c.T.Context(), method, path, body, into) })
	if err != nil {
		c.T.Fatalf("%s %s: %v", method, path, err)
	}
}

// Refused makes a request that must be refused with a status, and a text in the reason.
func (c Client) Refused(status int, text, method, path string, body any) {
	c.T.Helper()
	err := c.Call(c.T.Context(), method, path, body, nil)
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok || refusal.Status != status || !strings.Contains(refusal.Detail, text) {
		c.T.Errorf("%s %s %+v: got %#v, want %d with %q", method, path, body, err, status, text)
	}
}

// Get returns the answer of a route.
func Get[T any](c Client, path string) (answer T) {
	c.T.Helper()
	c.Do(http.MethodGet, path, nil, &answer)
	return answer
}

// List returns every item of a list, two at a time.
func List[T any](c Client, path string) (all []T) {
	c.T.Helper()
	path += "?"
	if strings.Count(path, "?") > 1 {
		path = path[:len(path)-1] + "&"
	}
	for cursor := ""; ; {
		page := Get[api.Page[T]](c, path+"limit=2&cursor="+cursor)
		all = append(all, page.Items...)
		cursor = page.Next
		if cursor == "" {
			return all
		}
	}
}

// Values turns the JSON of an object into a deployment's vars.
func Values(t testing.TB, format string, args ...any) (values map[string]json.RawMessage) {
	t.Helper()
	Check(t, json.Unmarshal(fmt.Appendf(nil, format, args...), &values))
	return values
}

// Deploy adds a deployment.
func (c Client) Deploy(name string, settings api.Settings) {
	c.T.Helper()
	c.Do(http.MethodPost, "/deployments", api.NewDeployment{Name: name, Settings: settings}, nil)
}

// Begin starts a run, and returns its id.
func (c Client) Begin(deployment string, request api.RunRequest) string {
	c.T.Helper()
	run, err := c.Start(c.T.Context(), deployment, request)
	Check(c.T, err)
	return run.ID
}

// Await waits until a run has ended or awaits approval, which must be with a status.
func (c Client) Await(id string, status api.RunStatus) (run *api.Run) {
	c.T.Helper()
	testenv.Eventually(c.T, "the run "+id+" to be "+string(status), func() bool {
		run = Get[*api.Run](c, api.RunPath(id))
		return run.Status.Ended() || run.Status == api.AwaitingApproval
	})
	if run.Status != status {
		text, _ := json.MarshalIndent(run, "", "  ")
		c.T.Fatalf("the run is %s, want %s:\n%s", run.Status, status, text)
	}
	return run
}

// Finish starts a run that needs no approval, and awaits its end.
func (c Client) Finish(deployment string, request api.RunRequest, status api.RunStatus) *api.Run {
	c.T.Helper()
	request.AutoApprove = request.Action.Changes()
	return c.Await(c.Begin(deployment, request), status)
}

// Approve approves what a run awaited.
func (c Client) Approve(run *api.Run) {
	c.T.Helper()
	c.Do(http.MethodPost, api.RunPath(run.ID)+"/approve", api.Approval{Digest: run.Digest}, nil)
}

// SinkFunc is an event.Sink.
type SinkFunc func(event.Event)

// Handle calls f.
func (f SinkFunc) Handle(e event.Event) { f(e) }

// Events follows a run to its end, and checks that none is missing or repeated.
func (c Client) Events(id string) (events []event.Event) {
	c.T.Helper()
	Check(c.T, c.Follow(c.T.Context(), id, SinkFunc(func(e event.Event) {
		events = append(events, e)
		if e.Seq != int64(len(events)) {
			c.T.Errorf("event %d has the seq %d", len(events), e.Seq)
		}
	})))
	return events
}

// Statuses returns a run's stacks as "ADDRESS=STATUS ...".
func Statuses(run *api.Run) string {
	var words []string
	for _, s := range run.Stacks {
		words = append(words, s.Address+"="+string(s.Status))
	}
	return strings.Join(words, " ")
}

// Expect checks a run's Statuses.
func (c Client) Expect(run *api.Run, want string) {
	c.T.Helper()
	if got := Statuses(run); got != want {
		c.T.Fatalf("the stacks are %s, want %s\n%+v", got, want, run)
	}
}
