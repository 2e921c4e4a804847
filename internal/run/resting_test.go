package run_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/run"
	"github.com/corbel-iac/corbel/internal/run/flow"
	"github.com/corbel-iac/corbel/internal/run/runtest"
	"github.com/corbel-iac/corbel/internal/value"
)

// watchedCloud counts how often stacks are read and located, and knows their places in advance.
type watchedCloud struct {
	*runtest.Cloud
	readings, logins atomic.Int32
	loginFault       error
}

func watch(p project) *watchedCloud {
	c := &watchedCloud{Cloud: p.Cloud}
	p.Engine = c
	return c
}

func (c *watchedCloud) Resolve(context.Context, *engine.Session) (engine.Resolution, error) {
	c.readings.Add(1)
	return engine.Resolution{}, nil
}

func (c *watchedCloud) Target(ctx context.Context, s *engine.Session) (engine.Target, error) {
	c.logins.Add(1)
	if c.loginFault != nil {
		return engine.Target{}, c.loginFault
	}
	return c.Cloud.Target(ctx, s)
}

func (*watchedCloud) ExclusiveLocation(st *engine.Stack) string {
	place, _ := value.Text(st.Setting("place"))
	return place
}

func TestChangedReadsAStackAtRestOnce(t *testing.T) {
	for _, task := range []flow.Task{flow.Plan, flow.ApplyUnseen} {
		p := newAppliedProject(t, pair(`size = "s"`, `size = stack.net.size`))
		cloud := watch(p)
		p.expect(p.once(task, ifChanged), "net=skipped db=skipped", "")
		if got := cloud.readings.Load(); got != 2 {
			t.Errorf("in a run of the task %s, two stacks were read %d times", task, got)
		}
	}
}

func TestChangedSeesAFileThatAnEarlierStackWrites(t *testing.T) {
	stacks := func(size string) string {
		return pair(`size = "`+size+`"`, `size = stack.net.name`) +
			"stack \"thing\" \"app\" {\nzone = stack.db.name\nsize = file(\"size.txt\")\n}\n"
	}
	p := newProject(t, stacks("s"))
	p.write("size.txt", "s")
	p.mustApply()

	p.Configure(stacks("m"))
	p.Cloud.BeforeApply = func(id string) error {
		if id == "net" {
			p.write("size.txt", "large")
		}
		return nil
	}
	p.expect(p.once(flow.ApplyUnseen, ifChanged), "net=applied db=skipped app=applied", "update app, update net")
}

func TestChangedRefusesANewStackInThePlaceOfOneAtRest(t *testing.T) {
	applied := pair(`size = "s"`, `place = "at-${stack.net.size}"`)
	p := newAppliedProject(t, applied)
	watch(p)
	p.Configure(applied + "stack \"thing\" \"new\" {\nplace = \"at-s\"\n}\n")
	r := p.open()
	sel, err := r.Choose(t.Context(), run.Choice{}, ifChanged)
	p.check(err)
	begun, err := r.Begin(t.Context(), sel, ifChanged)
	if err == nil || !strings.Contains(err.Error(), "db and new both live at at-s") {
		t.Errorf("the run began with the error %v", err)
	}
	_, err = begun.End()
	p.check(err)
}

func TestChangedReadsNoOutputsFromAToolBeforeTheRun(t *testing.T) {
	p := newAppliedProject(t, pair(`size = "s"`, `size = stack.net.size`))
	p.check(p.Ledger.MarkPartial(t.Context(), "net", p.record("net").Stamp()))
	var begun, read atomic.Bool
	p.Cloud.BeforeOutputs = func(string) {
		read.Store(true)
		if !begun.Load() {
			t.Error("outputs were read before the run")
		}
	}
	progress := p.inRun(ifChanged, []string{"db"}, func(r *run.Run) {
		begun.Store(true)
		r.Execute(t.Context(), flow.Once(flow.Plan), nil)
	})
	p.expect(progress, "db=skipped", "")
	if !read.Load() {
		t.Error("the stack was skipped on the word of a record that is not whole")
	}
}

func TestChangedDoesNotTryEveryFailingLoginTwice(t *testing.T) {
	const stacks, parallel = 10, 2
	p := newAppliedProject(t, fmt.Sprintf("stack \"thing\" \"a\" {\nfor_each = toset([for i in range(%d) : \"n${i}\"])\n}\n", stacks))
	cloud := watch(p)
	cloud.loginFault = errors.New("the login was refused")
	p.expectError(p.once(flow.Plan, ifChanged), "a:n7", "the login was refused")
	if got := cloud.logins.Load(); got > stacks+parallel {
		t.Errorf("%d stacks tried to log in %d times", stacks, got)
	}
}
