// Command ssh times 20 commands on each of 10 loopback hosts with corbel, plain
// ssh and Ansible, and then corbel alone on up to 200 hosts.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/corbel-iac/corbel/bench/internal/race"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
)

const (
	commands       = 20
	hostsPerDaemon = 10
)

var (
	rounds  = flag.Int("rounds", 7, "rounds of corbel and plain ssh; the median is shown")
	ansible = flag.Bool("ansible", true, "time Ansible too, once, which takes about a minute")
	largest = flag.Int("hosts", 200, "the size of the largest fleet")
)

func main() { race.Main(run) }

// fleet is hosts on loopback, each of which counts the commands that it ran.
type fleet struct {
	dir     string
	env     []string
	key     sshtest.Key
	daemons []*sshtest.Server
	names   []string
}

func run(dir string, env []string) error {
	f := &fleet{dir: dir, env: append(env, "LC_ALL=C.UTF-8"), key: sshtest.NewKey()}
	defer func() {
		for _, d := range f.daemons {
			d.Stop()
		}
	}()
	if err := f.grow(10); err != nil {
		return err
	}
	if err := f.compare(); err != nil {
		return err
	}
	fmt.Printf("\n%-8s %9s %10s %12s\n", "hosts", "corbel", "per host", "peak memory")
	for _, n := range []int{10, *largest / 4, *largest / 2, *largest} {
		if err := f.grow(n); err != nil {
			return err
		}
		var peak int64
		took, err := f.time(f.apply("native", &peak))
		if err != nil {
			return err
		}
		fmt.Printf("%-8d %7.2f s %7d ms %9d MB\n",
			len(f.names), took.Seconds(), took.Milliseconds()/int64(len(f.names)), peak>>20)
	}
	return nil
}

func (f *fleet) compare() error {
	contenders := []struct {
		name   string
		rounds int
		work   func() error
		times  []time.Duration
	}{
		{name: "corbel apply", rounds: *rounds, work: f.apply("native", new(int64))},
		{name: "ssh HOST sh < script, in parallel", rounds: *rounds, work: f.plain},
		{name: "corbel apply, openssh transport", rounds: 3, work: f.apply("openssh", new(int64))},
		{name: "ansible-playbook, raw", rounds: 1, work: f.playbook("raw")},
		{name: "ansible-playbook, shell", rounds: 1, work: f.playbook("shell")},
	}
	if _, err := exec.LookPath("ansible-playbook"); err != nil || !*ansible {
		contenders = contenders[:3]
	}
	for round := range *rounds {
		for i, c := range contenders {
			if round < c.rounds {
				took, err := f.time(c.work)
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				contenders[i].times = append(c.times, took)
			}
		}
	}
	fmt.Printf("%d commands on each of %d hosts\n", commands, len(f.names))
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	for _, c := range contenders {
		fmt.Printf("%-36s %7.2f s %7.1fx\n", c.name, median(c.times), median(c.times)/median(contenders[0].times))
	}
	return nil
}

// grow starts daemons until there are n hosts, and writes their ssh_config.
func (f *fleet) grow(n int) error {
	for len(f.names) < n {
		var addresses []string
		for range hostsPerDaemon {
			addresses = append(addresses, fmt.Sprintf("127.0.%d.%d", len(f.daemons), len(addresses)+1))
		}
		// Hosts that share a daemon must not share its limit, which plain ssh would trip.
		d, err := sshtest.Listen(sshtest.Options{
			Addresses: addresses,
			ClientKey: &f.key,
			Config:    []string{"MaxStartups 100"},
		})
		if err != nil {
			return err
		}
		f.daemons = append(f.daemons, d)
		f.names = append(f.names, addresses...)
	}
	var config strings.Builder
	for i, d := range f.daemons {
		fmt.Fprintf(&config, "Host 127.0.%d.*\n  Include %s\n", i, d.Config)
	}
	return f.write("ssh_config", config.String())
}

func (f *fleet) write(name, text string) error {
	return os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600)
}

// step is a host's nth command. It starts a program, as nearly every real one does.
func (f *fleet) step(n int, host string) string {
	return fmt.Sprintf("expr %d + 1 >> %s/ran/%s", n, f.dir, host)
}

// time runs a contender from a clean start, and checks that it did all the work.
func (f *fleet) time(work func() error) (time.Duration, error) {
	ran := filepath.Join(f.dir, "ran")
	err := errors.Join(os.RemoveAll(ran), os.RemoveAll(filepath.Join(f.dir, ".corbel")), os.Mkdir(ran, 0o755))
	if err != nil {
		return 0, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return 0, err
	}
	took := time.Since(start)
	for _, name := range f.names {
		if data, _ := os.ReadFile(filepath.Join(ran, name)); len(strings.Fields(string(data))) != commands {
			return 0, fmt.Errorf("%s ran %q", name, data)
		}
	}
	return took, nil
}

func (f *fleet) command(stdin string, argv ...string) (*os.ProcessState, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdin = f.dir, strings.NewReader(stdin)
	cmd.Env = slices.Clip(f.env)
	if out, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out[max(0, len(out)-2000):])
	}
	return cmd.ProcessState, nil
}

func (f *fleet) apply(transport string, peak *int64) func() error {
	return func() error {
		text := fmt.Sprintf("project \"bench\" {}\nstack \"ssh\" \"fleet\" {\n  hosts = [\"%s\"]\n  ssh_config = \"ssh_config\"\n  transport = %q\n",
			strings.Join(f.names, `", "`), transport)
		for n := range commands {
			text += fmt.Sprintf("  step \"s%d\" { run = \"%s\" }\n", n, f.step(n, "${host.name}"))
		}
		if err := f.write("corbel.hcl", text+"}\n"); err != nil {
			return err
		}
		state, err := f.command("", "corbel", "apply", "--yes")
		if err != nil {
			return err
		}
		*peak = state.SysUsage().(*syscall.Rusage).Maxrss
		if runtime.GOOS != "darwin" {
			*peak <<= 10
		}
		return nil
	}
}

func (f *fleet) plain() error {
	var group errgroup.Group
	for _, name := range f.names {
		group.Go(func() error {
			var script string
			for n := range commands {
				script += f.step(n, name) + "\n"
			}
			_, err := f.command(script, "ssh", "-F", "ssh_config", name, "sh")
			return err
		})
	}
	return group.Wait()
}

func (f *fleet) playbook(module string) func() error {
	return func() error {
		text := "- hosts: all\n  gather_facts: false\n  tasks:\n"
		for n := range commands {
			text += fmt.Sprintf("  - %s: %q\n", module, f.step(n, "{{ inventory_hostname }}"))
		}
		config := fmt.Sprintf("[defaults]\nforks = 10\ninterpreter_python = {{ ansible_playbook_python }}\n"+
			"[ssh_connection]\npipelining = true\ncontrol_path_dir = %s/cp-%s\nssh_args = -F ssh_config -o ControlMaster=auto -o ControlPersist=5s\n", f.dir, module)
		if err := errors.Join(f.write("play.yml", text), f.write("ansible.cfg", config)); err != nil {
			return err
		}
		_, err := f.command("", "ansible-playbook", "-i", strings.Join(f.names, ",")+",", "play.yml")
		return err
	}
}
