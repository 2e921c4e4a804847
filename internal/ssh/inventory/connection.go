package inventory

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/value"
)

// Of each list of names for one setting, the first that is set counts.
var (
	passwordVars       = []string{"ansible_ssh_password", "ansible_ssh_pass", "ansible_password"}
	becomePasswordVars = []string{
		"ansible_sudo_pass", "ansible_su_pass", "ansible_doas_pass", "ansible_pbrun_pass",
		"ansible_become_pass", "ansible_become_password",
	}
	keyVars        = []string{"ansible_ssh_private_key", "ansible_private_key"}
	passphraseVars = []string{"ansible_ssh_private_key_passphrase", "ansible_private_key_passphrase"}

	reference = regexp.MustCompile(`\{\{\s*(\w+)\s*\}\}`)
)

// markPasswords marks the variables that hold a password, or that one refers to.
func (h *Host) markPasswords() {
	queue := slices.Concat(passwordVars, becomePasswordVars, keyVars, passphraseVars)
	for ; len(queue) > 0; queue = queue[1:] {
		if v, ok := h.Vars[queue[0]]; ok && !v.IsMarked() {
			h.Vars[queue[0]] = v.Mark(value.Sensitive)
			text, _ := value.Text(v)
			for _, m := range reference.FindAllStringSubmatch(text, -1) {
				queue = append(queue, m[1])
			}
		}
	}
}

// reader reads a host's variables as settings, and keeps the first fault.
type reader struct {
	host *Host
	err  error
}

func (r *reader) fail(name, format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf("%s of %s %s", name, r.host.Name, fmt.Sprintf(format, args...)))
}

// text returns a variable, with each plain {{ name }} in it replaced.
func (r *reader) text(name string, depth int) (string, bool) {
	v, ok := r.host.Vars[name]
	if name == "inventory_hostname" {
		return r.host.Name, true
	}
	if !ok || v.IsNull() {
		return "", false
	}
	v = value.Plain(v)
	if v.Type() == cty.Bool {
		return strconv.FormatBool(v.True()), true
	}
	text, ok := value.Text(v)
	switch bare := reference.ReplaceAllString(text, ""); {
	case !ok:
		r.fail(name, "must be a single value")
	case strings.Contains(bare, "{{") || strings.Contains(bare, "{%"):
		r.fail(name, "is a Jinja expression; corbel replaces only a plain {{ name }}")
	case depth > 20:
		r.fail(name, "refers to itself")
	}
	return reference.ReplaceAllStringFunc(text, func(ref string) string {
		if r.err != nil {
			return ""
		}
		other := reference.FindStringSubmatch(ref)[1]
		text, ok := r.text(other, depth+1)
		if !ok {
			r.fail(name, "refers to %s, which is not set or is in a vault", other)
		}
		return text
	}), true
}

func (r *reader) set(into *string, names ...string) (name string) {
	for _, name := range names {
		if text, ok := r.text(name, 0); ok {
			*into = text
			return name
		}
	}
	return ""
}

func (r *reader) number(names ...string) (int, bool) {
	var text string
	name := r.set(&text, names...)
	n, err := strconv.Atoi(text)
	if name != "" && (err != nil || n < 0) {
		r.fail(name, "must be a whole number, not %q", text)
	}
	return n, name != ""
}

func (r *reader) truth(names ...string) (truth, set bool) {
	var text string
	name := r.set(&text, names...)
	text = strings.ToLower(text)
	truth = slices.Contains([]string{"true", "yes", "on", "1", "y", "t"}, text)
	if name != "" && !truth && !slices.Contains([]string{"false", "no", "off", "0", "n", "f"}, text) {
		r.fail(name, "must be true or false, not %q", text)
	}
	return truth, name != ""
}

// Access is how to reach a host, and whom to become there.
type Access struct {
	Host   client.Host
	Become client.Become
	// Becomes says whether Become is used unless a command says otherwise.
	Becomes bool
}

// Access returns defaults with all that the host's ansible_* variables set.
// A relative path in one starts from dir.
func (h *Host) Access(defaults Access, dir string) (Access, error) {
	a, r := defaults, &reader{host: h}
	to := &a.Host
	to.Name = h.Name
	to.Address = h.Name
	to.Options = nil
	connection := "ssh"
	r.set(&connection, "ansible_connection")
	kind := strings.TrimPrefix(connection, "ansible.builtin.")
	if !slices.Contains([]string{"ssh", "smart", "paramiko", "paramiko_ssh"}, kind) {
		r.fail("ansible_connection", "is %q, and corbel connects only by SSH: leave the host out with the pattern !%s", connection, h.Name)
	}
	for _, name := range []string{"ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"} {
		if text, ok := r.text(name, 0); ok {
			if err := sshArguments(text, to, dir); err != nil {
				r.fail(name, "cannot be used: %s", err)
			}
		}
	}
	to.Options = append(to.Options, defaults.Host.Options...)
	r.set(&to.Address, "ansible_ssh_host", "ansible_host")
	r.set(&to.User, "ansible_ssh_user", "ansible_user")
	r.set(&to.Credentials.Password, passwordVars...)
	r.set(&to.Credentials.PrivateKey, keyVars...)
	r.set(&to.Credentials.Passphrase, passphraseVars...)
	if r.set(&to.Credentials.PrivateKeyFile, "ansible_ssh_private_key_file", "ansible_private_key_file") != "" {
		to.Credentials.PrivateKeyFile = fromDir(dir, to.Credentials.PrivateKeyFile)
	}
	if port, ok := r.number("ansible_ssh_port", "ansible_port"); ok {
		to.Port = port
	}
	if seconds, ok := r.number("ansible_ssh_timeout", "ansible_timeout"); ok {
		to.ConnectTimeout = time.Duration(seconds) * time.Second
	}
	if retries, ok := r.number("ansible_ssh_retries"); ok {
		to.Retries = retries
	}
	if check, ok := r.truth("ansible_ssh_host_key_checking", "ansible_host_key_checking"); ok && !check {
		to.Trust.Checking = cmp.Or(to.Trust.Checking, client.Off)
	}
	if becomes, ok := r.truth("ansible_become"); ok {
		a.Becomes = becomes
	}
	r.set(&a.Become.Method, "ansible_become_method")
	method := a.Become.Method[strings.LastIndex(a.Become.Method, ".")+1:] // as in community.general.doas
	a.Become.Method = method
	own := "ansible_" + cmp.Or(method, "sudo")
	r.set(&a.Become.User, own+"_user", "ansible_become_user")
	r.set(&a.Become.Exe, own+"_exe", "ansible_become_exe")
	r.set(&a.Become.Password, own+"_pass", "ansible_become_pass", "ansible_become_password")
	return a, r.err
}

func fromDir(dir, path string) string {
	if path == "" || filepath.IsAbs(path) || strings.HasPrefix(path, "~") {
		return path
	}
	return filepath.Join(dir, path)
}

var flagOptions = map[string]client.Option{
	"-A": {Name: "ForwardAgent", Value: "yes"},
	"-a": {Name: "ForwardAgent", Value: "no"},
	"-C": {Name: "Compression", Value: "yes"},
	"-4": {Name: "AddressFamily", Value: "inet"},
	"-6": {Name: "AddressFamily", Value: "inet6"},
	"-K": {Name: "GSSAPIDelegateCredentials", Value: "yes"},
	"-q": {Name: "LogLevel", Value: "ERROR"},
	"-x": {Name: "ForwardX11", Value: "no"},
	"-J": {Name: "ProxyJump"},
	"-p": {Name: "Port"},
	"-l": {Name: "User"},
	"-c": {Name: "Ciphers"},
	"-m": {Name: "MACs"},
}

// sshArguments turns ssh's command-line options into settings.
func sshArguments(text string, to *client.Host, dir string) error {
	words, err := splitWords(text)
	for ; len(words) > 0; words = words[1:] {
		flag := words[0][:min(2, len(words[0]))]
		argument := words[0][min(2, len(words[0])):]
		option, known := flagOptions[flag]
		supported := known || flag == "-o" || flag == "-F" || flag == "-i"
		combined := option.Value != "" && argument != "" // as in -AC
		if !supported || combined {
			return fmt.Errorf("write %s as -o KEYWORD=VALUE", words[0])
		}
		if option.Value == "" && argument == "" {
			words = words[1:]
			if len(words) == 0 {
				return errors.New(flag + " needs a value")
			}
			argument = words[0]
		}
		switch flag {
		case "-F":
			to.ConfigFile = fromDir(dir, argument)
			continue
		case "-i":
			to.Credentials.PrivateKeyFile = fromDir(dir, argument)
			continue
		case "-o":
			end := strings.IndexAny(argument+" ", "= \t")
			option.Name = argument[:end]
			argument = strings.TrimLeft(argument[end:], "= \t")
		}
		option.Value = cmp.Or(option.Value, argument)
		to.Options = append(to.Options, option)
	}
	return err
}
