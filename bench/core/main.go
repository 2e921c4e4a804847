// Command core measures what corbel adds to OpenTofu, beside Terragrunt.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	rounds   = flag.Int("rounds", 7, "rounds in which the contenders take turns; the median is shown")
	parallel = flag.Int("parallel", 4, "stacks at once, for every contender")
	parts    = flag.String("parts", "start,plan,list,changed", "what to measure; changed first applies 1,000 stacks, which takes minutes")
)

type bench struct {
	dir string
	env []string
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	dir, err := os.MkdirTemp("", "corbel-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cliConfig := filepath.Join(dir, "offline.tfrc")
	b := &bench{dir: dir, env: []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "CHECKPOINT_DISABLE=1", "TF_CLI_CONFIG_FILE=" + cliConfig}}
	if err := os.WriteFile(cliConfig, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", filepath.Join(dir, "none")), 0o644); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(dir, "none"), 0o755); err != nil {
		return err
	}
	for name := range strings.SplitSeq(*parts, ",") {
		part, ok := map[string]func() error{"start": b.start, "plan": b.plan, "list": b.list, "changed": b.changed}[name]
		if !ok {
			return fmt.Errorf("there is no part %q", name)
		}
		if err := part(); err != nil {
			return err
		}
	}
	return nil
}

// contender is one of the things that are compared.
type contender struct {
	name string
	work func() error
	took time.Duration
}

// command runs a program, which must succeed and print want, and returns its
// peak memory in MB.
func (b *bench) command(dir string, env []string, want string, argv ...string) (int64, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = dir, slices.Concat(b.env, env)
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), want) {
		return 0, fmt.Errorf("%s: %w, or no %q in:\n%s", strings.Join(argv, " "), err, want, out[max(0, len(out)-3000):])
	}
	return cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10, nil
}

func (b *bench) work(dir string, env []string, want string, argv ...string) func() error {
	return func() error {
		_, err := b.command(dir, env, want, argv...)
		return err
	}
}

// race lets the contenders take turns, after one round that is not timed, and
// prints each median against the first contender's.
func race(title string, contenders ...*contender) error {
	times := make([][]time.Duration, len(contenders))
	for round := range *rounds + 1 {
		for i, c := range contenders {
			began := time.Now()
			if err := c.work(); err != nil {
				return err
			} else if round > 0 {
				times[i] = append(times[i], time.Since(began))
			}
		}
	}
	fmt.Printf("\n%s\n", title)
	for i, c := range contenders {
		slices.Sort(times[i])
		c.took = times[i][len(times[i])/2]
		fmt.Printf("  %-44s %8.3f s  %6.2fx\n", c.name, c.took.Seconds(), float64(c.took)/float64(contenders[0].took))
	}
	return nil
}

func (b *bench) start() error {
	return race("Start-up",
		&contender{name: "tofu version", work: b.work(b.dir, nil, "OpenTofu", "tofu", "version")},
		&contender{name: "corbel version", work: b.work(b.dir, nil, "corbel", "corbel", "version")})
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
	path, notes := filepath.Join(b.dir, "tofu"), filepath.Join(b.dir, "runs")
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
		return b.work(l.terragrunt, env, want, append([]string{"terragrunt", "run", "--all", "--non-interactive", "--parallelism", width, "--"}, args...)...)
	}
	if err := errors.Join(b.bare(l.bare, "Apply complete", "apply", "-auto-approve"), corbel(nil, "50 applied", "apply", "--yes")(), terragrunt(nil, "Apply complete", "apply")()); err != nil {
		return err
	}
	if err := race(fmt.Sprintf("A plan with no changes: %d stacks in five layers, %d at once", n, *parallel),
		&contender{name: "tofu plan in each folder", work: func() error { return b.bare(l.bare, "No changes", "plan") }},
		&contender{name: "corbel plan", work: corbel(nil, "50 unchanged", "plan")},
		&contender{name: "terragrunt run --all plan", work: terragrunt(nil, "No changes", "plan")},
	); err != nil {
		return err
	}
	spy, runs, err := b.spy()
	for _, c := range []contender{
		{name: "corbel", work: corbel([]string{"CORBEL_TERRAFORM=" + spy}, "50 unchanged", "plan")},
		{name: "terragrunt", work: terragrunt([]string{"TG_TF_PATH=" + spy}, "No changes", "plan")},
	} {
		// The first run with another binary initialises again.
		err = errors.Join(err, c.work())
		runs()
		err = errors.Join(err, c.work())
		fmt.Printf("  %s starts %d tool processes\n", c.name, len(runs()))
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
		contenders := []*contender{{name: "corbel list", work: func() (err error) {
			peak, err = b.command(l.corbel, nil, l.leaf, "corbel", "list")
			return err
		}}}
		if n == 1000 {
			contenders = append(contenders, &contender{name: "terragrunt find --dag --dependencies", work: b.work(l.terragrunt, nil, l.leaf, "terragrunt", "find", "--dag", "--dependencies")})
		}
		if err := race(fmt.Sprintf("Listing %d stacks", n), contenders...); err != nil {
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
	if err := errors.Join(b.bare(leaf, "Apply complete", "apply", "-auto-approve"), b.work(l.corbel, nil, "1000 applied", "corbel", "apply", "--yes")(), l.editLeaf()); err != nil {
		return err
	}
	const want = "1 with changes, 999 skipped"
	if err := race("One input edited among 1,000 applied stacks",
		&contender{name: "one tofu plan", work: func() error { return b.bare(leaf, "No changes", "plan") }},
		&contender{name: "corbel plan --changed", work: b.work(l.corbel, nil, want, "corbel", "plan", "--changed")},
	); err != nil {
		return err
	}
	spy, runs, err := b.spy()
	err = errors.Join(err, b.work(l.corbel, []string{"CORBEL_TERRAFORM=" + spy}, want, "corbel", "plan", "--changed")())
	fmt.Printf("  corbel starts tools for these stacks: %v\n", slices.Compact(runs()))
	return err
}
