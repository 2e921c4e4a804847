package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/corbel-iac/corbel/internal/proc"
)

// config is a host's effective ssh_config.
type config struct {
	// values is keyed by lower-case keyword.
	values  map[string][]string
	environ []string
}

func newConfig(h Host) config {
	c := config{values: map[string][]string{}, environ: slices.Clip(h.Environ)}
	if c.environ == nil {
		c.environ = slices.Clip(os.Environ())
	}
	return c
}

// sshArgs are the arguments that tell ssh what h overrides.
func (h Host) sshArgs() []string {
	var args []string
	if h.ConfigFile != "" {
		args = append(args, "-F", h.ConfigFile)
	}
	if h.User != "" {
		args = append(args, "-l", h.User)
	}
	if h.Port != 0 {
		args = append(args, "-p", strconv.Itoa(h.Port))
	}
	for _, o := range h.Options {
		args = append(args, "-o", o.Name+"="+o.Value)
	}
	return args
}

// byteOrderMark finds the file in ssh's complaint of one, in UTF-8 or UTF-16.
var byteOrderMark = regexp.MustCompile(`(?m)^(.*?):? line 1: .*(?:\\357\\273\\277|\\377\\376|\\376\\377)`)

// resolve asks `ssh -G`, the only reader that agrees with the user's ssh on
// every Include, Match and default. Where there is no ssh there is no
// ssh_config either, and h stands alone.
func resolve(ctx context.Context, h Host) (config, error) {
	program, err := proc.LookPath("ssh", "", os.Environ())
	if err != nil {
		if h.ConfigFile != "" || h.Transport == OpenSSH {
			return config{}, errors.New("ssh_config and the openssh transport need the ssh program: install the OpenSSH client")
		}
		return builtinConfig(h), nil
	}
	cmd := exec.CommandContext(ctx, program, append(h.sshArgs(), "-G", "-T", "--", h.Address)...)
	c := newConfig(h)
	var stderr bytes.Buffer
	cmd.Env = c.environ
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return config{}, context.Cause(ctx)
	}
	if err != nil {
		said := oneLine(stderr.String())
		if m := byteOrderMark.FindStringSubmatch(stderr.String()); m != nil {
			said = m[1] + " starts with a byte order mark, which ssh does not take; save it as UTF-8 without one"
		}
		return config{}, fmt.Errorf("ssh cannot read its configuration (%w): %s", err, said)
	}
	for line := range strings.Lines(string(out)) {
		name, value, _ := strings.Cut(strings.TrimRight(line, "\r\n"), " ")
		c.values[name] = append(c.values[name], value)
	}
	return c, nil
}

func builtinConfig(h Host) config {
	c := newConfig(h)
	add := func(name string, values ...string) { c.values[name] = append(c.values[name], values...) }
	if h.User != "" {
		add("user", h.User)
	}
	if h.Port != 0 {
		add("port", strconv.Itoa(h.Port))
	}
	for _, o := range h.Options {
		add(strings.ToLower(o.Name), o.Value)
	}
	add("hostname", h.Address)
	add("user", localUser().Username)
	add("port", "22")
	add("userknownhostsfile", "~/.ssh/known_hosts")
	add("globalknownhostsfile", "/etc/ssh/ssh_known_hosts")
	if c.values["identityfile"] == nil {
		add("identityfile", "~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519")
	}
	return c
}

// get returns a keyword's value, and "" for none.
func (c config) get(name string) string {
	if values := c.values[name]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

func (c config) yes(name string) bool { return c.get(name) == "yes" || c.get(name) == "true" }
func (c config) no(name string) bool  { return c.get(name) == "no" || c.get(name) == "false" }

// number returns a keyword's value if it is positive.
func (c config) number(name string, otherwise int) int {
	if n, err := strconv.Atoi(c.get(name)); err == nil && n > 0 {
		return n
	}
	return otherwise
}

func (c config) address() string { return net.JoinHostPort(c.get("hostname"), c.get("port")) }

// pathStart finds where the next path begins in a list that ssh prints
// without quotes, so that a path may hold spaces.
var pathStart = regexp.MustCompile(` +([/~])`)

func (c config) paths(name string) []string {
	if c.get(name) == "" {
		return nil
	}
	paths := strings.Split(pathStart.ReplaceAllString(c.get(name), "\n$1"), "\n")
	for i, path := range paths {
		paths[i] = c.path(path)
	}
	return paths
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// path expands ~, ${NAME} and the % tokens.
func (c config) path(text string) string {
	text = variable.ReplaceAllStringFunc(c.expand(text), func(v string) string {
		return proc.Getenv(c.environ, v[2:len(v)-1])
	})
	return expandHome(text)
}

func (c config) expand(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	local, _ := os.Hostname()
	short, _, _ := strings.Cut(local, ".")
	me, alias := localUser(), c.get("hostkeyalias")
	if alias == "" {
		alias = c.get("host")
	}
	return strings.NewReplacer("%%", "%", "%h", c.get("hostname"), "%p", c.get("port"), "%r", c.get("user"),
		"%n", c.get("host"), "%k", alias, "%d", me.HomeDir, "%u", me.Username, "%i", me.Uid, "%l", local, "%L", short,
	).Replace(text)
}

func expandHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return localUser().HomeDir + path[1:]
	}
	return path
}

// localUser comes from the password database, where ssh too finds the home folder.
var localUser = sync.OnceValue(func() *user.User {
	if me, err := user.Current(); err == nil {
		return me
	}
	return &user.User{Username: os.Getenv("USER"), HomeDir: os.Getenv("HOME"), Uid: strconv.Itoa(os.Getuid())}
})

// oneLine folds a program's message into an error's.
func oneLine(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-8):], "; ")
}
