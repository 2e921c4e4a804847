package ssh_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/engine/ssh"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
	"github.com/corbel-iac/corbel/internal/value"
)

// stack is a harness whose hosts, 127.0.0.1 to 127.0.0.4, share the folder var.dir.
type stack struct {
	*enginetest.Harness
	t      *testing.T
	server *sshtest.Server
	dir    string
}

func newStack(t *testing.T, body string) *stack {
	server := sshtest.Start(t, sshtest.Options{Addresses: []string{"127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"}})
	e := new(ssh.Engine)
	t.Cleanup(func() { e.Close() })
	s := &stack{Harness: enginetest.New(t, e), t: t, server: server, dir: t.TempDir()}
	s.Vars["dir"], s.Vars["config"] = cty.StringVal(s.dir), cty.StringVal(server.Config)
	// LOG(x)GOL is a command that notes that it ran.
	s.Body = "ssh_config = var.config\n" + strings.NewReplacer("LOG(", "echo ${host.name}:", ")GOL", " >>${var.dir}/log").Replace(body)
	return s
}

func (s *stack) edit(old, now string) {
	s.t.Helper()
	if !strings.Contains(s.Body, old) {
		s.t.Fatalf("the body has no %q", old)
	}
	s.Body = strings.ReplaceAll(s.Body, old, now)
}

func (s *stack) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

func (s *stack) put(name, text string) {
	if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644); err != nil {
		s.t.Error(err)
	}
}

func (s *stack) remove(name string) { os.Remove(filepath.Join(s.dir, name)) }

// applyInBackground starts to apply a plan, and returns a channel that gets the error.
func (s *stack) applyInBackground(ctx context.Context, p *plan.Plan) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := s.TryApply(ctx, p)
		ended <- err
	}()
	return ended
}

// ran checks what has run since it was last called.
func (s *stack) ran(want ...string) {
	s.t.Helper()
	got := strings.Fields(s.file("log"))
	s.remove("log")
	host := func(entry string) string { return entry[:strings.LastIndex(entry, ":")] }
	slices.SortStableFunc(got, func(a, b string) int { return strings.Compare(host(a), host(b)) })
	if !slices.Equal(got, want) {
		s.t.Fatalf("ran %v, want %v\n%s", got, want, s.Log)
	}
}

// plans checks a plan's changes.
func (s *stack) plans(mode plan.Mode, want ...string) *plan.Plan {
	s.t.Helper()
	p := s.Plan(mode)
	if got := enginetest.Actions(p); !slices.Equal(got, want) {
		s.t.Fatalf("planned %q, want %q", got, want)
	}
	return p
}

func (s *stack) unchanged() {
	s.t.Helper()
	if p := s.plans(plan.Apply); p.HasWork() {
		s.t.Fatal("the plan has work")
	}
}

func (s *stack) fails(parts ...string) error {
	s.t.Helper()
	p, err := s.TryPlan(s.t.Context(), engine.Request{})
	if err == nil {
		_, err = s.TryApply(s.t.Context(), p)
	}
	contains(s.t, fmt.Sprint(err), parts...)
	return err
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func masked(v cty.Value) string { return string(value.MaskedJSON(v)) }
