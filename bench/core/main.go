// Command core measures what corbel adds to OpenTofu, beside Terragrunt.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/corbel-iac/corbel/bench/internal/race"
)

var (
	rounds   = flag.Int("rounds", 7, "rounds in which the contenders take turns; the median is shown")
	parallel = flag.Int("parallel", 4, "stacks at once, for every contender")
	parts    = flag.String("parts", "start,plan,depth,list,changed",
		"what to measure; changed first applies 1,000 stacks, which takes minutes")
)

type bench struct {
	dir string
	env []string
}

func main() { race.Main(run) }

func run(dir string, env []string) error {
	b := &bench{dir: dir, env: env}
	for name := range strings.SplitSeq(*parts, ",") {
		part, ok := map[string]func() error{
			"start":   b.start,
			"plan":    b.plan,
			"depth":   b.depth,
			"list":    b.list,
			"changed": b.changed,
		}[name]
		if !ok {
			return fmt.Errorf("there is no part %q", name)
		}
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) work(dir string, env []string, want string, argv ...string) func() error {
	return func() error {
		_, err := race.Command(dir, slices.Concat(b.env, env), want, argv...)
		return err
	}
}

func (b *bench) start() error {
	return race.Run("Start-up", *rounds,
		race.Contender{Name: "tofu version", Work: b.work(b.dir, nil, "OpenTofu", "tofu", "version")},
		race.Contender{Name: "corbel version", Work: b.work(b.dir, nil, "corbel", "corbel", "version")})
}

// bare runs tofu in each folder.
func (b *bench) bare(folders []string, want string, args ...string) error {
	var group errgroup.Group
	group.SetLimit(*parallel)
	for _, folder := range folders {
		group.Go(b.work(folder, nil, want, append([]string{"tofu"}, args...)...))
	}
	return group.Wait()
}

// spy returns a program that notes each run of tofu, and a function that
// returns the folders of those since it was last called.
func (b *bench) spy() (string, func() []string, error) {
	path := filepath.Join(b.dir, "tofu")
	notes := filepath.Join(b.dir, "runs")
	return path, func() []string {
		text, _ := os.ReadFile(notes)
		_ = os.Remove(notes)
		return strings.Fields(string(text))
	}, os.WriteFile(path, fmt.Appendf(nil, "#!/bin/sh\nbasename \"$PWD\" >> '%s'\nexec tofu \"$@\"\n", notes), 0o755)
}

func (b *bench) plan() error {
	const n = 50
	l, err := newLayout(filepath.Join(b.dir, "plan"), n)
	if err != nil {
		return err
	}
	width := strconv.Itoa(*parallel)
	corbel := func(env []string, want string, args ...string) func() error {
		return b.work(l.corbel, env, want, append([]string{"corbel", "--parallel", width}, args...)...)
	}
	terragrunt := func(env []string, want string, args ...string) func() error {
		runAll := []string{"terragrunt", "run", "--all", "--non-interactive", "--parallelism", width, "--"}
		return b.work(l.terragrunt, env, want, append(runAll, args...)...)
	}
	err = errors.Join(
		b.bare(l.bare, "Apply complete", "apply", "-auto-approve"),
		corbel(nil, "50 applied", "apply", "--yes")(),
		terragrunt(nil, "Apply complete", "apply")())
	if err != nil {
		return err
	}
	title := fmt.Sprintf("A plan with no changes: %d stacks in five layers, %d at once", n, *parallel)
	barePlan := func() error { return b.bare(l.bare, "No changes", "plan") }
	savedPlan := func() error { return b.bare(l.bare, "change_summary", "plan", "-json", "-out=tfplan") }
	if err := race.Run(title, *rounds,
		race.Contender{Name: "tofu plan in each folder", Work: barePlan},
		race.Contender{Name: "the same with -json and -out, as corbel asks", Work: savedPlan},
		race.Contender{Name: "corbel plan", Work: corbel(nil, "50 unchanged", "plan")},
		race.Contender{Name: "terragrunt run --all plan", Work: terragrunt(nil, "No changes", "plan")},
	); err != nil {
		return err
	}
	spy, runs, err := b.spy()
	for _, c := range []race.Contender{
		{Name: "corbel", Work: corbel([]string{"CORBEL_TERRAFORM=" + spy}, "50 unchanged", "plan")},
		{Name: "terragrunt", Work: terragrunt([]string{"TG_TF_PATH=" + spy}, "No changes", "plan")},
	} {
		// The first run with another binary initialises again.
		err = errors.Join(err, c.Work())
		runs()
		err = errors.Join(err, c.Work())
		fmt.Printf("  %s starts %d tool processes\n", c.Name, len(runs()))
	}
	return err
}

func (b *bench) list() error {
	for _, n := range []int{1000, 10_000} {
		l, err := newLayout(filepath.Join(b.dir, fmt.Sprint("list", n)), n)
		if err != nil {
			return err
		}
		var peak int64
		contenders := []race.Contender{{Name: "corbel list", Work: func() (err error) {
			peak, err = race.Command(l.corbel, b.env, l.leaf, "corbel", "list")
			return err
		}}}
		if n == 1000 {
			contenders = append(contenders, race.Contender{
				Name: "terragrunt find --dag --dependencies",
				Work: b.work(l.terragrunt, nil, l.leaf, "terragrunt", "find", "--dag", "--dependencies"),
			})
		}
		if err := race.Run(fmt.Sprintf("Listing %d stacks", n), *rounds, contenders...); err != nil {
			return err
		}
		fmt.Printf("  corbel's peak memory is %d MB\n", peak)
	}
	return nil
}

func (b *bench) changed() error {
	l, err := newLayout(filepath.Join(b.dir, "changed"), 1000)
	if err != nil {
		return err
	}
	leaf := l.bare[len(l.bare)-1:]
	err = errors.Join(
		b.bare(leaf, "Apply complete", "apply", "-auto-approve"),
		b.work(l.corbel, nil, "1000 applied", "corbel", "apply", "--yes")(),
		l.editLeaf())
	if err != nil {
		return err
	}
	const want = "1 with changes, 999 skipped"
	if err := race.Run("One input edited among 1,000 applied stacks", *rounds,
		race.Contender{Name: "one tofu plan", Work: func() error { return b.bare(leaf, "No changes", "plan") }},
		race.Contender{Name: "corbel plan --changed", Work: b.work(l.corbel, nil, want, "corbel", "plan", "--changed")},
	); err != nil {
		return err
	}
	spy, runs, err := b.spy()
	err = errors.Join(err, b.work(l.corbel, []string{"CORBEL_TERRAFORM=" + spy}, want, "corbel", "plan", "--changed")())
	fmt.Printf("  corbel starts tools for these stacks: %v\n", slices.Compact(runs()))
	return err
}
