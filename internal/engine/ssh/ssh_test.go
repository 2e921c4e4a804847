package ssh_test

import (
	"context"
	"errors"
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
	"github.com/corbel-iac/corbel/internal/remote/remotetest"
	"github.com/corbel-iac/corbel/internal/value"
)

// stack is a harness whose hosts, 127.0.0.1 to 127.0.0.4, share the folder var.dir.
type stack struct {
	*enginetest.Harness
	t      *testing.T
	server *remotetest.Server
	dir    string
}

func newStack(t *testing.T, body string) *stack {
	server := remotetest.Start(t, remotetest.Options{Addresses: []string{"127.0.0.1", "127.0.0.2", "127.0.0.3", "127.0.0.4"}})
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

func TestContract(t *testing.T) {
	for _, transport := range []string{"native", "openssh"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			enginetest.Contract(t, enginetest.Subject{
				New: func(t *testing.T) *enginetest.Harness {
					return newStack(t, `
						hosts     = { a = "127.0.0.1" }
						transport = "`+transport+`"
						step "echo" {
						  run    = ["printf", "%s\n", var.text]
						  output = "text"
						}
						step "secret" {
						  upload {
						    content = var.secret
						    dest    = "${var.dir}/secret"
						  }
						}`).Harness
				},
				Echo:      func(outputs cty.Value) cty.Value { return value.Fields(outputs.GetAttr("text"))["a"] },
				Stateless: true,
			})
		})
	}
}

func TestWhenStepsRun(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = { address = "127.0.0.1", triggers = "i-1", vars = { n = 1 } } }
		step "plain" {
		  run    = "LOG(plain)GOL; echo ${host.address} ${host.vars.n}; echo warned >&2"
		  output = "said"
		}
		step "creates" {
		  run     = "LOG(creates)GOL; touch ${var.dir}/made"
		  creates = "${var.dir}/made"
		}
		step "unless" {
		  run    = "LOG(unless)GOL; touch ${var.dir}/done"
		  unless = ["test", "-e", "${var.dir}/done"]
		}
		step "handler" {
		  run       = "LOG(handler)GOL"
		  on_change = ["creates"]
		}`)
	p := s.plans(plan.Apply, "run a/creates", "run a/handler", "run a/plain", "run a/unless")
	s.ran()
	equal(t, masked(p.Outputs.Value), `{"said":{"a":"(known after apply)"}}`)
	equal(t, masked(s.Apply(p)), `{"said":{"a":"127.0.0.1 1"}}`)
	s.ran("a:plain", "a:creates", "a:unless", "a:handler")
	contains(t, s.Log.String(), "\n[a] 127.0.0.1 1\n", "stderr: [a] warned", "a  ok       4 of 4 steps ran")
	s.unchanged()

	s.remove("made")
	equal(t, masked(s.Apply(s.plans(plan.Apply, "run a/creates", "run a/handler"))), `{"said":{"a":"127.0.0.1 1"}}`)
	s.ran("a:creates", "a:handler")

	s.edit(`output = "said"`, "output = \"told\"\ntimeout = \"1h\"")
	equal(t, masked(s.Apply(s.plans(plan.Apply))), `{"told":{"a":"127.0.0.1 1"}}`)
	s.edit("n = 1", "n = 2")
	s.Converge()
	s.ran("a:plain")

	s.edit("} } }", `} }, b = { address = "127.0.0.2", vars = { n = 3 } } }`)
	s.Apply(s.plans(plan.Apply, "run b/plain"))
	s.edit("i-1", "i-2")
	contains(t, s.plans(plan.Apply, "run a/plain").Changes[0].Reason, "triggers")
	s.Converge()
	s.ran("a:plain", "b:plain")

	// Another type of the same host's keys is no new host. Another machine is.
	s.Body += fmt.Sprintf("\nhost_keys = { a = %q }", s.server.SecondHostKey.Public)
	s.Apply(s.plans(plan.Apply))
	approved := s.Plan(plan.Apply)
	s.edit("host_keys", "# ")
	other := remotetest.Start(t, remotetest.Options{Addresses: []string{"127.0.0.1", "127.0.0.2"}})
	s.Vars["config"] = cty.StringVal(other.Config)
	_, err := s.TryApply(t.Context(), approved)
	contains(t, fmt.Sprint(err), "key changed since the plan")
	s.ran()
	contains(t, s.plans(plan.Apply, "run a/plain", "run b/plain").Changes[0].Reason, "key changed")
	if n := strings.Count(s.server.Log(), "Accepted publickey"); n != 3 {
		t.Errorf("%d logins, want one for each host and one for the pinned key", n)
	}
}

func TestOnlyWhatWasPlannedRuns(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		step "guarded" {
		  run     = "LOG(guarded)GOL"
		  creates = "${var.dir}/there"
		}
		step "plain" { run = "LOG(plain)GOL" }`)
	s.put("there", "")
	p := s.plans(plan.Apply, "run a/plain")
	s.remove("there")
	_, err := s.TryApply(t.Context(), p)
	contains(t, fmt.Sprint(err), "did not list this")
	s.ran()
}

func TestFailedApplyResumes(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		step "first" { run = "LOG(first)GOL" }
		step "config" {
		  upload {
		    content = "x"
		    dest    = "${var.dir}/config"
		  }
		}
		step "flaky" { run = "LOG(flaky)GOL; test -e ${var.dir}/ok || { echo no luck >&2; exit 255; }" }
		step "restart" {
		  run       = "LOG(restart)GOL"
		  on_change = ["config"]
		}`)
	if err := s.fails(`step "flaky" on a: exit status 255: no luck`); errors.Is(err, engine.ErrUnknownOutcome) {
		t.Error("exit status 255 was taken for a lost connection")
	}
	s.ran("a:first", "a:flaky")
	s.put("ok", "")
	s.Apply(s.plans(plan.Apply, "run a/flaky", "run a/restart"))
	s.ran("a:flaky", "a:restart")
	s.unchanged()
}

func TestUnknownOutcome(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		port  = var.port
		step "once" {
		  run = "LOG(once)GOL; while [ -e ${var.dir}/hold ]; do sleep 0.05; done; touch ${var.dir}/made"
		  # guard
		}`)
	proxy := remotetest.NewProxy(t, s.server)
	s.Vars["port"] = cty.NumberIntVal(int64(proxy.Port))
	cut := func(p *plan.Plan) {
		t.Helper()
		s.put("hold", "")
		go func() {
			remotetest.Eventually(t, "the command starts", func() bool { return s.file("log") != "" })
			if record, _ := s.Memory.Load(t.Context()); !strings.Contains(string(record), `"running"`) {
				t.Errorf("the command started before its intent was saved: %s", record)
			}
			proxy.Cut()
		}()
		_, err := s.TryApply(t.Context(), p)
		if contains(t, fmt.Sprint(err), `step "once" on a (`); !errors.Is(err, engine.ErrUnknownOutcome) {
			t.Fatalf("got %v", err)
		}
		s.ran("a:once")
	}
	cut(s.Plan(plan.Apply))
	contains(t, s.Plan(plan.Apply).Hold, "a/once", "--retry-unknown")

	retry, err := s.TryPlan(t.Context(), engine.Request{RetryUnknown: true})
	if err != nil || retry.Hold != "" {
		t.Fatal(err, retry.Hold)
	}
	cut(retry)
	_, err = s.TryApply(t.Context(), retry)
	contains(t, fmt.Sprint(err), "outcome is unknown")

	s.edit("# guard", `creates = "${var.dir}/made"`)
	contains(t, s.Plan(plan.Apply).Hold, "still running")
	s.remove("hold")
	remotetest.Eventually(t, "the guard settles it", func() bool { return s.Plan(plan.Apply).Hold == "" })
	s.Apply(s.plans(plan.Apply))
	s.edit("creates", "#")
	s.unchanged()
	s.ran()
}

func TestInterruptAndTimeout(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		step "slow" {
		  run = "echo waiting; sleep 300"
		  # limit
		}
		step "next" { run = "LOG(next)GOL" }`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Log.OnLine = func(line string) {
		if line == "[a] waiting" {
			cancel()
		}
	}
	if _, err := s.TryApply(ctx, s.Plan(plan.Apply)); !errors.Is(err, context.Canceled) || errors.Is(err, engine.ErrUnknownOutcome) {
		t.Errorf("got %v", err)
	}
	s.edit("# limit", `timeout = "100ms"`)
	_ = s.fails(`step "slow"`, "timed out after 100ms")
	s.ran()
}

func TestRead(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		step "make" { run = "echo first-token >${var.dir}/token" }
		step "token" {
		  read      = ["cat", "${var.dir}/token"]
		  output    = "token"
		  sensitive = true
		}
		step "react" {
		  run       = "LOG(react)GOL; cat ${var.dir}/token"
		  on_change = ["token"]
		  output    = "echoed"
		}`)
	equal(t, masked(s.Converge()), `{"echoed":{"a":"(sensitive)"},"token":{"a":"(sensitive)"}}`)
	s.unchanged()
	s.put("token", "second-token\n\n")
	outputs, err := s.TryOutputs(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	equal(t, enginetest.JSON(outputs), `{"echoed":{"a":"first-token"},"token":{"a":"second-token\n"}}`)
	s.Apply(s.plans(plan.Apply, "run a/react", "update a/token"))
	s.ran("a:react", "a:react")
	if strings.Contains(s.Log.String(), "-token") {
		t.Errorf("the log holds the secret:\n%s", s.Log)
	}
	s.remove("token")
	_ = s.fails(`step "token" on a: exit status 1`, "hidden")
}

func TestFiles(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		step "site" {
		  upload {
		    source = "site"
		    dest   = "${var.dir}/www"
		  }
		}
		step "motd" {
		  upload {
		    source = "site/index.html"
		    dest   = "${var.dir}/"
		    mode   = "0640"
		  }
		}
		step "key" {
		  upload {
		    content = sensitive("new-secret")
		    dest    = "${var.dir}/key"
		  }
		}
		step "script" {
		  script_file = "report.sh"
		  env         = { TO = "${var.dir}/report" }
		  stdin       = "from stdin"
		}
		step "report" {
		  fetch {
		    source = "${var.dir}/report"
		    dest   = "reports/${host.name}"
		  }
		}`)
	s.Write("site/index.html", "one\ntwo\n")
	s.Write("site/bin/run", "#!\x00")
	s.Write("site/node_modules/x", "")
	s.Write("report.sh", "\ufeff#!/bin/sh\r\ncat >\"$TO\"\r\n")
	s.put("key", "old-secret")
	p := s.plans(plan.Apply, "create a/motd", "create a/site", "run a/script", "update a/key", "update a/report")
	contains(t, masked(p.Changes[0].After.Value), `"content":"one\ntwo\n"`, `"content":"sha256:`)
	contains(t, masked(p.Changes[2].Before.Value), `"content":"(sensitive)"`)
	s.Apply(p)
	contains(t, s.Log.String(), "site/node_modules is not uploaded")
	report, _ := os.ReadFile(s.Root + "/reports/a")
	equal(t, string(report), "from stdin")
	for name, mode := range map[string]os.FileMode{"www/bin/run": 0o755, "www/index.html": 0o644, "index.html": 0o640} {
		if info, err := os.Stat(filepath.Join(s.dir, name)); err != nil || info.Mode() != mode {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	s.unchanged()

	s.put("index.html", "one\nedited\n")
	s.put("report", "newer")
	p = s.plans(plan.Apply, "update a/motd", "update a/report")
	contains(t, masked(p.Changes[0].Before.Value)+masked(p.Changes[0].After.Value), `"one\nedited\n"`, `"one\ntwo\n"`)
	s.Apply(p)
	s.unchanged()
}

func TestHostsLeave(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts   = { a = "127.0.0.1", b = "127.0.0.2", c = "127.0.0.1:${var.port}" }
		retries = 0
		step "join" { run = "LOG(join)GOL" }
		step "leave" {
		  script_file = "leave.sh"
		  env         = { NAME = host.name, DIR = var.dir }
		  on_destroy  = true
		}`)
	proxy := remotetest.NewProxy(t, s.server)
	s.Vars["port"] = cty.NumberIntVal(int64(proxy.Port))
	s.Write("leave.sh", "echo $NAME:leave >>$DIR/log")
	s.Converge()
	s.ran("a:join", "b:join", "c:join")
	s.unchanged()

	s.edit(` b = "127.0.0.2",`, "")
	s.Write("leave.sh", "echo $NAME:bye >>$DIR/log")
	s.Apply(s.plans(plan.Apply, "run b/leave"))
	s.ran("b:leave")

	proxy.Refuse.Store(100)
	proxy.Cut()
	s.edit(`, c = "127.0.0.1:${var.port}"`, "")
	_ = s.fails("c (", "forget_unreachable")
	s.Body += "\nforget_unreachable = true"
	s.Apply(s.plans(plan.Apply, "forget c"))
	s.Apply(s.plans(plan.Destroy, "run a/leave"))
	s.ran("a:bye")
}

func TestRollout(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1", b = "127.0.0.2", c = "127.0.0.3", d = "127.0.0.4" }
		batch = "50%"
		step "meet" {
		  # Each waits for the other of its batch, so a batch runs at once.
		  run = "LOG(meet)GOL; touch ${var.dir}/${host.name}; until [ -e ${var.dir}/${lookup({ a = "b", b = "a", c = "d", d = "c" }, host.name)} ]; do sleep 0.02; done"
		}
		step "try" { run = "LOG(try)GOL; test ${host.name} != a" }`)
	_ = s.fails(`step "try" on a`, "2 of 4 hosts were not started")
	s.ran("a:meet", "a:try", "b:meet", "b:try")
	contains(t, s.Log.String(), "a  failed   1 of 2", "b  ok       2 of 2", "d  skipped  not started")

	s.edit(`batch = "50%"`, "parallel = 1")
	_ = s.fails("3 of 4 hosts were not started")
	s.ran("a:try")

	// An unreachable host fails the plan, unless max_failures allows for it.
	s.edit("parallel = 1", "retries = 0")
	s.edit(`a = "127.0.0.1"`, `a = "127.0.0.9"`)
	_ = s.fails("a (", "refused")
	s.ran()
	s.Body += "\nmax_failures = 1"
	_ = s.fails("a (", "refused")
	s.ran("c:meet", "c:try", "d:meet", "d:try")
}

func TestReboot(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = "127.0.0.1" }
		step "reboot" {
		  timeout = "1h"
		  reboot {
		    command         = "LOG(reboot)GOL"
		    boot_id_command = "cat ${var.dir}/boot"
		  }
		}
		step "after" { run = "LOG(after)GOL" }`)
	s.put("boot", "1")
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		remotetest.Eventually(t, "the reboot is asked for", func() bool { return s.file("log") != "" })
		cancel()
	}()
	if _, err := s.TryApply(ctx, s.Plan(plan.Apply)); !errors.Is(err, engine.ErrUnknownOutcome) {
		t.Errorf("got %v", err)
	}
	contains(t, s.Plan(plan.Apply).Hold, "a/reboot")
	s.put("boot", "2")
	s.Apply(s.plans(plan.Apply, "run a/after"))
	s.ran("a:reboot", "a:after")
}

func TestInventoryAndBecome(t *testing.T) {
	t.Parallel()
	u, other := remotetest.NewUser(t, "/bin/sh"), remotetest.NewUser(t, "/bin/sh")
	u.Sudoers(t, "USER ALL=(ALL) ALL")
	s := newStack(t, `
		inventory = "ansible/hosts"
		limit     = "web:!web2"
		step "default" {
		  run    = "id -un; echo ${host.vars.colour} ${host.groups[0]}"
		  output = "default"
		}
		step "plain" {
		  run    = "id -un"
		  become = false
		  output = "plain"
		}
		step "other" {
		  run    = "id -un"
		  output = "other"
		  become { user = "`+other.Name+`" }
		}`)
	s.Write("ansible/hosts", "[web]\nweb[1:2] ansible_host=127.0.0.2 ansible_become=true ansible_user="+u.Name+"\n")
	s.Write("ansible/group_vars/web.yml", "colour: blue\nansible_become_password: "+value.Quote(u.Password))
	equal(t, masked(s.Converge()), fmt.Sprintf(`{"default":{"web1":"root\nblue web"},"other":{"web1":%q},"plain":{"web1":%q}}`, other.Name, u.Name))
	session, err := s.Session(t.Context())
	if err != nil || len(session.Stack.Source) != 2 || !s.Secrets.Contains(u.Password) {
		t.Errorf("the source is %v (%v), or the password is no secret", session.Stack.Source, err)
	}
}

func TestFaults(t *testing.T) {
	t.Parallel()
	const hosts = "hosts = [\"127.0.0.1\", \"127.0.0.2\"]\n"
	step := func(lines ...string) string { return hosts + "step \"s\" {\n" + strings.Join(lines, "\n") + "\n}" }
	for body, want := range map[string]string{
		``:                                          "either hosts or inventory",
		`hosts = "web"`:                             "must be a list",
		`hosts = ["-oProxyCommand=id"]`:             "starts with a dash",
		`hosts = ["a", "a"]`:                        "twice",
		`hosts = sensitive(["a"])`:                  "nonsensitive()",
		`hosts = { a = { adress = "b" } }`:          `Did you mean "address"`,
		`hosts = { a = { host_key = "junk" } }`:     "must be a public key",
		hosts + `jump = "-J"`:                       "starts with a dash",
		hosts + `batch = 0`:                         "from 1 up",
		hosts + `limit = "web"`:                     "selects from an inventory",
		step():                                      "it has none",
		step(`run = "a"`, `read = "b"`):             "it has run and read",
		step(`read = "a"`, `creates = "b"`):         "does not go with read",
		step(`run = "a"`, `on_change = ["s"]`):      "not a step before it",
		step(`run = sensitive("a")`):                "Pass it in env",
		step(`run = "a"`, `env = { "a b" = 1 }`):    "environment variable",
		step(`run = "a"`, `become = { usr = "x" }`): `Did you mean "user"`,
		step(`upload { dest = "x" }`):               "either a source or content",
		step(`upload {`, `dest = "x"`, `content = ""`, `mode = "rw"`, `}`):      "octal",
		step(`fetch {`, `source = "x"`, `dest = "y"`, `}`):                      "would both write",
		step(`upload {`, `dest = "x"`, `content = ""`, `owner = "--from"`, `}`): "USER:GROUP",
	} {
		h := enginetest.New(t, new(ssh.Engine))
		h.Body = body
		err := h.With(t.Context(), func(s *engine.Session) error { return new(ssh.Engine).Validate(t.Context(), s) })
		contains(t, fmt.Sprint(err), want, "corbel.hcl:")
	}
}
