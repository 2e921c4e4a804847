package client

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// BecomeMethods are the ways of running a command as another user.
var BecomeMethods = []string{"sudo", "su", "doas", "pbrun", "pfexec"}

// Become runs a command as another user.
type Become struct {
	// Method is one of BecomeMethods, by default sudo.
	Method string
	// User is root by default.
	User     string
	Password string
	// Exe is the method's program, by default its name.
	Exe string
}

func (b Become) method() string { return cmp.Or(b.Method, "sudo") }
func (b Become) user() string   { return cmp.Or(b.User, "root") }
func (b Become) exe() string    { return cmp.Or(b.Exe, b.method()) }

// Validate reports the first fault that needs no connection to be found.
func (b Become) Validate() error {
	switch {
	case !slices.Contains(BecomeMethods, b.method()):
		return fmt.Errorf("the become method must be one of %s, not %q", strings.Join(BecomeMethods, ", "), b.Method)
	case strings.HasPrefix(b.User, "-"), strings.HasPrefix(b.Exe, "-"):
		return fmt.Errorf("the become user and exe cannot start with a dash")
	case strings.ContainsAny(b.Password, "\r\n\x00"):
		return fmt.Errorf("the become password holds a line break: remove it with chomp()")
	case b.method() == "pfexec" && b.user() != "root":
		return fmt.Errorf("pfexec takes the user from the host's profiles, so it cannot become %q", b.User)
	}
	return nil
}

// wantsTerminal reports whether the method is known to read its password from
// a terminal. For the others, one is tried only after they fail without it.
func (b Become) wantsTerminal() bool {
	return b.Password != "" && b.method() != "sudo" && b.method() != "pfexec"
}

// commandLine runs the listener as the other user. Under a terminal the
// command's input is on descriptor 3, and su, which may insist on a terminal
// for input, passes that through.
func (b Become) commandLine(l listener, terminal bool) string {
	shell := []string{"/bin/sh", "-c", l.script()}
	input := ""
	if terminal {
		input = " <&3 3<&-"
	}
	switch b.method() {
	case "sudo":
		sudo := []string{b.exe(), "-H", "-S", "-p", sudoPrompt(l), "-u", b.user(), "--"}
		return Quote(append(sudo, shell...)...) + input
	case "su":
		inner := Quote("/bin/sh", "-c", "exec"+input+"; "+l.script())
		return Quote(b.exe(), b.user(), "-c", "exec "+inner)
	case "pfexec":
		return Quote(append([]string{b.exe()}, shell...)...) + input
	default:
		return Quote(append([]string{b.exe(), "-u", b.user()}, shell...)...) + input
	}
}

func sudoPrompt(l listener) string { return string(l) + "P:" }

// prompt judges whether said, the method's unanswered output, ends in a request
// for the password, and if so how long it must then stay quiet. No words are
// looked for, so any language will do: sudo is given a prompt, and the others
// leave a line unfinished, as a rule with a colon.
func (b Become) prompt(said []byte, l listener) (quiet time.Duration, ok bool) {
	if b.method() == "sudo" {
		return 0, bytes.Contains(said, []byte(sudoPrompt(l)))
	}
	line := strings.TrimSpace(string(said[bytes.LastIndexByte(said, '\n')+1:]))
	switch {
	case line == "" || strings.Contains(line, string(l)):
		return 0, false
	case line != path.Base(b.exe())+":" && (strings.HasSuffix(line, ":") || strings.HasSuffix(line, "：")):
		return 30 * time.Millisecond, true
	}
	return 2 * time.Second, true
}

func (b Become) errorf(format string, args ...any) error {
	return fmt.Errorf("%w: %s to %s: %w", ErrBecome, b.method(), b.user(), fmt.Errorf(format, args...))
}
