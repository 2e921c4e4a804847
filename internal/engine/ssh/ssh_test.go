package ssh_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/engine/ssh"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/value"
)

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
	proxy := sshtest.NewProxy(t, s.server)
	s.Vars["port"] = cty.NumberIntVal(int64(proxy.Port))
	s.Write("leave.sh", "echo $NAME:leave >>$DIR/log")
	s.Converge()
	s.ran("a:join", "b:join", "c:join")
	s.unchanged()

	s.edit(` b = "127.0.0.2",`, "")
	s.Write("leave.sh", "echo $NAME:bye >>$DIR/log")
	s.Apply(s.plans(plan.Apply, "delete b", "run b/leave"))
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
	defer cancel()
	ended := s.applyInBackground(ctx, s.Plan(plan.Apply))
	testenv.Eventually(t, "the request to reboot", func() bool { return s.file("log") != "" })
	cancel()
	if err := <-ended; !errors.Is(err, engine.ErrUnknownOutcome) {
		t.Errorf("got %v", err)
	}
	contains(t, s.Plan(plan.Apply).Hold, "a/reboot")
	s.put("boot", "2")
	s.Apply(s.plans(plan.Apply, "run a/after"))
	s.ran("a:reboot", "a:after")
}

func TestInventoryAndBecome(t *testing.T) {
	t.Parallel()
	u, other := sshtest.NewUser(t, "/bin/sh"), sshtest.NewUser(t, "/bin/sh")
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
		`hosts = { a = { addrss = "b" } }`:          `Did you mean "address"`,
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

func TestNoHostsGiveEmptyOutputs(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = []
		step "name" {
		  run    = "echo ${host.name} ${host.vars.role}"
		  output = "name"
		}
		step "quiet" { run = "true" }`)
	converge := func(want string) {
		t.Helper()
		p := s.Plan(plan.Apply)
		equal(t, enginetest.JSON(s.Apply(p)), want)
		read, err := s.TryOutputs(t.Context())
		if err != nil || !value.Refines(read, p.Outputs.Value) {
			t.Errorf("the plan predicted %s, but the outputs are %s, %v", masked(p.Outputs.Value), masked(read), err)
		}
		equal(t, enginetest.JSON(read), want)
		s.unchanged()
	}
	converge(`{"name":{}}`)
	s.edit(`output = "name"`, `output = "renamed"`)
	converge(`{"renamed":{}}`)
	const one = `hosts = { a = { address = "127.0.0.1", vars = { role = "web" } } }`
	s.edit("hosts = []", one)
	converge(`{"renamed":{"a":"a web"}}`)
	s.edit(one, "hosts = []")
	converge(`{"renamed":{}}`)
}

// The sums in a memory must keep their meaning, or an upgrade would run commands again.
func TestReleasedMemoryRunsNothingAgain(t *testing.T) {
	t.Parallel()
	s := newStack(t, `
		hosts = { a = { address = "127.0.0.1", triggers = { id = "i-1" } } }
		step "install" {
		  run    = ["echo", host.name]
		  env    = { A = "b" }
		  stdin  = "text"
		  output = "said"
		}
		step "script" { script_file = "set-up.sh" }`)
	s.Write("set-up.sh", "true\n")
	record, err := os.ReadFile("testdata/released/applied-1.json")
	if err := errors.Join(err, s.Memory.Save(t.Context(), record)); err != nil {
		t.Fatal(err)
	}
	equal(t, enginetest.JSON(s.plans(plan.Apply).Outputs.Value), `{"said":{"a":"a"}}`)
}
