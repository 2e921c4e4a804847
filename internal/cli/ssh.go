package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/ssh/inventory"
	"github.com/corbel-iac/corbel/internal/view"
)

// sshFlags are the flags of `corbel ssh`.
type sshFlags struct {
	defaults           inventory.Access
	command            client.Command
	inventory, jump    string
	options, env       []string
	parallel           int
	list, stdin        bool
	askPass, askBecome bool
}

// maxSSHInput bounds --stdin, which is held so that every host gets all of it.
const maxSSHInput = 256 << 20

func (a *app) sshCommand() *cobra.Command {
	var f sshFlags
	var cmd *cobra.Command
	form := func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); f.list && len(args) == 1 || dash == 1 && len(args) > 1 {
			return nil
		}
		return errors.New("give one pattern, then -- and the command")
	}
	cmd = command("ssh [-i INVENTORY] PATTERN -- COMMAND...", "Run a command on hosts, with no project", form,
		func(ctx context.Context, args []string) error {
			if f.askBecome || cmd.Flags().Changed("become-user") || cmd.Flags().Changed("become-method") {
				f.defaults.Becomes = true
			}
			return a.ssh(ctx, &f, args[0], args[1:])
		})
	cmd.Long = `Run a command on hosts, with no project.

PATTERN is an Ansible pattern over the inventory or, with no inventory, a list of
[user@]host[:port] with commas. A COMMAND of one word is a command line for the
shell; several words are a program and its arguments, which arrive as they are.

Passwords come from $CORBEL_SSH_PASSWORD, $CORBEL_SSH_PASSPHRASE and
$CORBEL_BECOME_PASSWORD, from the inventory, or from the terminal.`
	cmd.Example = `  corbel ssh web1,me@web2:2222 -- uptime
  corbel ssh -i hosts.ini 'web:&prod:!web03' --become -- systemctl restart nginx`
	f.register(cmd.Flags())
	return cmd
}

func (f *sshFlags) register(set *pflag.FlagSet) {
	h, b := &f.defaults.Host, &f.defaults.Become
	set.StringVarP(&f.inventory, "inventory", "i", "",
		"read hosts from an Ansible inventory, a file or folder at `PATH`")
	set.BoolVar(&f.list, "list", false, "print the hosts that match, and run nothing")
	set.IntVar(&f.parallel, "parallel", 32, "work on `N` hosts at once")
	set.StringVarP(&h.User, "user", "u", "", "log in as `NAME`")
	set.IntVarP(&h.Port, "port", "p", 0, "connect to `PORT`")
	set.StringVar(&h.Credentials.PrivateKeyFile, "private-key-file", "", "offer the key in `FILE` first")
	set.BoolVarP(&f.askPass, "ask-password", "k", false, "ask for the login password")
	set.StringVarP(&f.jump, "jump", "J", "", "go through these jump `HOSTS`, with commas")
	set.StringVarP(&h.ConfigFile, "ssh-config", "F", "", "read `FILE` in place of ssh_config")
	set.StringArrayVarP(&f.options, "ssh-option", "o", nil,
		"set an ssh_config keyword, as `NAME=VALUE`; may be repeated")
	set.StringVar(&h.Trust.KnownHosts, "known-hosts", "", "check host keys against `FILE`")
	set.StringVar(&h.Trust.Checking, "host-key-checking", "", "`MODE` is strict (the default), accept-new or off")
	set.StringVar(&h.Transport, "transport", client.Native, "`NAME` is native or openssh")
	set.DurationVar(&h.ConnectTimeout, "connect-timeout", 0,
		"limit each attempt to connect (default: ssh_config's, else 30s)")
	set.IntVar(&h.Retries, "retries", client.DefaultRetries,
		"try again `N` times after a failure before the command starts")
	set.BoolVarP(&f.defaults.Becomes, "become", "b", false, "run as another user")
	set.StringVar(&b.Method, "become-method", "sudo", "`NAME` is "+strings.Join(client.BecomeMethods, ", "))
	set.StringVar(&b.User, "become-user", "root", "become `NAME`")
	set.BoolVarP(&f.askBecome, "ask-become-password", "K", false, "ask for the become password")
	set.StringArrayVarP(&f.env, "env", "e", nil,
		"set `NAME=VALUE` for the command; a bare NAME passes on the local value")
	set.BoolVar(&f.stdin, "stdin", false, "send standard input to every host")
	set.BoolVarP(&f.command.TTY, "tty", "t", false, "give the command a terminal")
	set.DurationVar(&f.command.Timeout, "timeout", 0, "end the command after this long")
}

func (a *app) ssh(ctx context.Context, f *sshFlags, pattern string, words []string) error {
	out := &view.SSH{View: a.view}
	if err := a.completeSSH(f, words); err != nil {
		return err
	}
	hosts, err := f.hosts(pattern, out)
	if err != nil {
		return err
	}
	if f.list {
		names := []string{}
		for _, h := range hosts {
			names = append(names, h.Host.Name)
		}
		out.Hosts(names)
		return nil
	}
	if len(hosts) == 0 {
		return fmt.Errorf("no host matches %q", pattern)
	}
	run := &sshRun{command: f.command, parallel: f.parallel, view: out}
	if f.stdin {
		run.input, err = io.ReadAll(io.LimitReader(a.stdin, maxSSHInput+1))
		if err != nil {
			return err
		}
		if len(run.input) > maxSSHInput {
			return fmt.Errorf("--stdin takes at most %d MB; an upload step has no limit", maxSSHInput>>20)
		}
	}
	a.stop.watch(func(string) { out.Note("Stopping the command on each host.") })
	results := run.onAll(ctx, hosts)
	out.Summary(results)
	if slices.ContainsFunc(results, func(r view.SSHResult) bool { return r.Status != "ok" }) {
		return exitStatus(exitFailed)
	}
	return nil
}

// completeSSH turns the flags that need reading into the command and the defaults.
func (a *app) completeSSH(f *sshFlags, words []string) (err error) {
	h := &f.defaults.Host
	if f.parallel < 1 || h.Retries < 0 {
		return errors.New("--parallel must be at least 1, and --retries at least 0")
	}
	if len(words) == 1 {
		f.command.Shell = words[0]
	} else {
		f.command.Argv = words
	}
	f.command.Env = map[string]string{}
	for _, pair := range f.env {
		name, text, ok := strings.Cut(pair, "=")
		if !ok {
			text, ok = os.LookupEnv(name)
			if !ok {
				return fmt.Errorf("--env %s: that variable is not set here", name)
			}
		}
		f.command.Env[name] = text
	}
	for _, pair := range f.options {
		name, text, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--ssh-option %s must be NAME=VALUE", pair)
		}
		h.Options = append(h.Options, client.Option{Name: name, Value: text})
	}
	if f.jump != "" {
		h.Jumps, err = client.ParseJumps(f.jump)
		if err != nil {
			return err
		}
	}
	h.Environ = slices.DeleteFunc(proc.Inherited(), func(pair string) bool {
		return strings.HasPrefix(pair, "CORBEL_")
	})
	h.Credentials.Passphrase = os.Getenv("CORBEL_SSH_PASSPHRASE")
	h.Credentials.Password, err = a.password("CORBEL_SSH_PASSWORD", "login", f.askPass)
	if err != nil {
		return err
	}
	f.defaults.Become.Password, err = a.password("CORBEL_BECOME_PASSWORD", "become", f.askBecome)
	if err != nil {
		return err
	}
	return f.command.Validate()
}

func (a *app) password(variable, what string, ask bool) (string, error) {
	if !ask {
		return os.Getenv(variable), nil
	}
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return "", fmt.Errorf("there is no terminal on which to ask for the %s password; set %s", what, variable)
	}
	defer tty.Close()
	a.view.Note("Type the %s password, which is not shown, and press Enter:", what)
	password, err := term.ReadPassword(int(tty.Fd()))
	return string(password), err
}

// hosts returns the hosts that match, all checked before any is reached.
func (f *sshFlags) hosts(pattern string, out *view.SSH) ([]inventory.Access, error) {
	var hosts []inventory.Access
	if f.inventory == "" {
		for name := range strings.SplitSeq(pattern, ",") {
			h := f.defaults
			h.Host.Name = strings.TrimSpace(name)
			repeated := slices.ContainsFunc(hosts, func(o inventory.Access) bool { return o.Host.Name == h.Host.Name })
			if h.Host.Name == "" || repeated {
				continue
			}
			written, err := client.ParseEndpoint(name)
			if err != nil {
				return nil, fmt.Errorf("%w; a pattern needs an inventory (-i)", err)
			}
			h.Host.Endpoint = written.Or(h.Host.Endpoint)
			hosts = append(hosts, h)
		}
	} else {
		inv, err := inventory.Load(f.inventory)
		if err != nil {
			return nil, err
		}
		for _, warning := range inv.Warnings {
			out.Note("Warning: " + warning)
		}
		selected, err := inv.Select(pattern)
		if err != nil {
			return nil, err
		}
		for _, h := range selected {
			access, err := h.Access(f.defaults, ".")
			if err != nil && !f.list {
				return nil, err
			}
			hosts = append(hosts, access)
		}
	}
	for _, h := range hosts {
		if err := errors.Join(h.Host.Validate(), h.Become.Validate()); err != nil && !f.list {
			return nil, fmt.Errorf("%s: %w", h.Host.Name, err)
		}
	}
	return hosts, nil
}
