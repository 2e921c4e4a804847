package sshtest

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// User is a throwaway account on this machine.
type User struct{ Name, Password string }

// exclusively changes the system's files while no other test run does.
func exclusively(t testing.TB, change func() error) {
	t.Helper()
	lock, err := os.Open("/etc")
	if err == nil {
		defer lock.Close()
		err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	}
	if err == nil {
		err = change()
	}
	if err != nil {
		t.Fatal(err)
	}
}

func system(stdin string, argv ...string) error {
	cmd := exec.Command("/usr/sbin/"+argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(argv[0]+": "+string(out)))
	}
	return nil
}

// NewUser adds an account with a random name and password until the test ends.
func NewUser(t testing.TB, shell string) User {
	t.Helper()
	testenv.Tool(t, "/usr/sbin/useradd")
	if os.Getuid() != 0 {
		testenv.LeaveOut(t, "needs root, to make a throwaway user")
	}
	u := User{Name: "corbel-" + strings.ToLower(rand.Text()[:10]), Password: `p'w "$x" é\` + rand.Text()}
	exclusively(t, func() error { return system("", "useradd", "-M", "-N", "-d", "/tmp", "-s", shell, u.Name) })
	t.Cleanup(func() { exclusively(t, func() error { return system("", "userdel", "-f", u.Name) }) })
	exclusively(t, func() error { return system(u.Name+":"+u.Password+"\n", "chpasswd", "-c", "SHA512") })
	return u
}

// Sudoers installs rules, in which USER stands for the user, until the test ends.
func (u User) Sudoers(t testing.TB, rules ...string) {
	t.Helper()
	testenv.Tool(t, "sudo")
	// sudo passes over a name with a dot, and so never reads half a file.
	path := "/etc/sudoers.d/" + u.Name
	const defaults = "Defaults:USER !fqdn, !lecture, timestamp_timeout=0, !mail_no_user, !mail_badpass\n"
	text := strings.ReplaceAll(defaults+strings.Join(rules, "\n")+"\n", "USER", u.Name)
	t.Cleanup(func() { os.Remove(path) })
	if err := errors.Join(os.WriteFile(path+".new", []byte(text), 0o440), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

// Doas adds a rule, in which USER stands for the user, until the test ends.
func (u User) Doas(t testing.TB, rule string) {
	t.Helper()
	testenv.Tool(t, "doas")
	const path = "/etc/doas.conf"
	line := strings.ReplaceAll(rule, "USER", u.Name) + "\n"
	edit := func(change func(string) string) {
		exclusively(t, func() error {
			old, err := os.ReadFile(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			text := change(string(old))
			if text == "" {
				return os.Remove(path)
			}
			return errors.Join(os.WriteFile(path+".new", []byte(text), 0o600), os.Rename(path+".new", path))
		})
	}
	edit(func(text string) string { return line + text })
	t.Cleanup(func() { edit(func(text string) string { return strings.Replace(text, line, "", 1) }) })
}
