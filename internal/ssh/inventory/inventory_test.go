package inventory

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/value"
)

func extract(t *testing.T, archive string, rewrite ...string) string {
	dir := t.TempDir()
	for _, f := range txtar.Parse([]byte(archive)).Files {
		path := filepath.Join(dir, f.Name)
		text := string(f.Data)
		if len(rewrite) > 0 {
			text = "\ufeff" + strings.NewReplacer(rewrite...).Replace(strings.TrimSuffix(text, "\n"))
		}
		if os.MkdirAll(filepath.Dir(path), 0o755) != nil || os.WriteFile(path, []byte(text), 0o644) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return dir
}

func fixture(t *testing.T, rewrite ...string) string {
	data, err := os.ReadFile("testdata/estate.txtar")
	if err != nil {
		t.Fatal(err)
	}
	return extract(t, string(data), rewrite...)
}

func load(t *testing.T, path string) *Inventory {
	t.Helper()
	inv, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func names(hosts []*Host) []string {
	names := []string{}
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return names
}

func ansible(t *testing.T, argv ...string) []byte {
	cmd := exec.Command(testenv.Tool(t, argv[0]), argv[1:]...)
	cmd.Env, cmd.Dir = append(testenv.Loopback(t), "LC_ALL=C.UTF-8", "ANSIBLE_INVENTORY_UNPARSED_FAILED=true"), t.TempDir()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s", err, stderr.String())
	}
	return out
}

func TestAgreesWithAnsibleInventory(t *testing.T) {
	for _, source := range []string{"hosts", "hosts.yml", "."} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			var theirs map[string]struct {
				Hosts, Children []string
				Hostvars        map[string]json.RawMessage
			}
			if err := json.Unmarshal(ansible(t, "ansible-inventory", "--list", "-i", filepath.Join(fixture(t), source)), &theirs); err != nil {
				t.Fatal(err)
			}
			for _, dir := range []string{fixture(t), fixture(t, "\n", "\r\n")} {
				inv := load(t, filepath.Join(dir, source))
				if a, b := len(inv.hosts), len(theirs["_meta"].Hostvars); a != b {
					t.Errorf("%d hosts, and Ansible has %d", a, b)
				}
				for _, h := range inv.hostOrder {
					want, _ := value.FromJSON(theirs["_meta"].Hostvars[h.Name])
					if got := cty.ObjectVal(h.Vars); want == cty.NilVal || !value.Same(got, want) {
						t.Errorf("%s:\n got %s\nwant %s", h.Name, value.MaskedJSON(value.Plain(got)), value.MaskedJSON(want))
					}
				}
				for _, g := range inv.groupOrder {
					var children []string
					for _, child := range g.children {
						children = append(children, child.name)
					}
					want := theirs[g.name]
					if !slices.Equal(children, want.Children) || g.name != groupAll && !slices.Equal(names(g.hosts), want.Hosts) {
						t.Errorf("%s: got %v and %v, want %v and %v", g.name, names(g.hosts), children, want.Hosts, want.Children)
					}
				}
			}
		})
	}
}

func TestPatternsAgreeWithAnsible(t *testing.T) {
	t.Parallel()
	patterns := []string{"all", "*", "web", "web:db", "db,web", "web:&prod:!web03", "!web", "&prod:web*", "!canary:prod", "web[0]", "web[-1]", "web[1:2]", "web[2:]",
		"web0[!12]", "db-?", "~(web|db-)0?[1a]", "*.example.com", "ungrouped", "empty", "10.0.*", "fe80::1", "prod:!~db", "web01, lone"}
	path := filepath.Join(fixture(t), "hosts")
	// One playbook lists them all, and --list-hosts would not keep their order.
	var playbook strings.Builder
	playbook.WriteString("- hosts: lone\n  gather_facts: false\n  tasks:\n  - debug:\n      msg: \"<{% for p in patterns %}{{ query('inventory_hostnames', p) | join(' ') }};{% endfor %}>\"\n  vars:\n    patterns: ")
	_ = json.NewEncoder(&playbook).Encode(patterns)
	play := filepath.Join(extract(t, "-- play.yml --\n"+playbook.String()), "play.yml")
	_, listed, _ := strings.Cut(string(ansible(t, "ansible-playbook", "-c", "local", "-i", path, play)), `"<`)
	inv := load(t, path)
	for i, want := range strings.Split(listed, ";")[:len(patterns)] {
		hosts, err := inv.Select(patterns[i])
		got, want := names(hosts), strings.Fields(want)
		// The lookup rebuilds the inventory from flattened groups, which changes the order of nested ones.
		if !strings.HasPrefix(patterns[i], "web") && !strings.HasPrefix(patterns[i], "db") {
			slices.Sort(got)
			slices.Sort(want)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v; want %v", patterns[i], got, err, want)
		}
	}
	for pattern, want := range map[string]string{"web:!web3": `"web03"`, "web[9]": "out of range", "~(": "cannot be read", " ": "is empty", "web:!": "no host or group"} {
		if _, err := inv.Select(pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", pattern, err)
		}
	}
}

func TestFaults(t *testing.T) {
	for archive, want := range map[string]string{
		"-- i --\n[web]\nw[5:1]":                        "i:2: \"w[5:1]\" has a bad range: 5 comes after 1",
		"-- i --\nw[01:100]":                            "as many digits",
		"-- i --\nw[0:999][0:999]":                      "more than 100000 hosts",
		"-- i --\nw[1:3":                                "bad range",
		"-- i --\nw:99999":                              "from 1 to 65535",
		"-- i --\nw ansible_password=two words":         "i:1: word 3 is not NAME=VALUE",
		"-- i --\nw a='b":                               "not closed",
		"-- i --\n[a:children]\nb":                      `i:2: the group "b" is not defined`,
		"-- i --\n[a:vars]\nx=1":                        `i:1: the group "a" is not defined`,
		"-- i --\n[a:children]\nb\n[b:children]\na":     "i:4: the group \"a\" cannot be a child",
		"-- i --\n[my group]":                           "cannot hold spaces",
		"-- i --\n[a:var]":                              "not [a:var]",
		"-- i --\n#!/bin/sh":                            "inventory script",
		"-- i --\nplugin: aws_ec2":                      "inventory plugin",
		"-- i --\nweb:\n  host:\n    a:":                `i:2: a group has hosts, children and vars, not "host". Did you mean "hosts"?`,
		"-- i --\nweb:\n  hosts:\n  - a":                "i:3: a mapping",
		"-- i --\nweb:\n  vars: &a\n    x: *a":          "i:3: values are nested more than 200 deep, or an anchor contains itself",
		"-- i --\nw\n-- host_vars/w.yml --\na: [\nb: 1": "w.yml: yaml: line",
	} {
		if _, err := Load(filepath.Join(extract(t, archive), "i")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", archive, err, want)
		}
	}
}

func TestAnyTextIsReadOrRefused(t *testing.T) {
	pieces := []string{"[", "]", ":", "a", "1", "0", "=", " ", "\n", "'", `"`, `\`, "#", ",", "{", "}", "(", ")", "vars", "children", "!", "&", "~", "*", "-", "é"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 12).Draw(t, "text"), "")
		inv := newInventory()
		_, _ = inv.readINI("i", text), inv.readYAML("i", []byte(text))
		inv.finish()
		_, _ = inv.Select(text)
		_ = sshArguments(text, new(client.Host), "")
		if _, err := value.JSON(iniValue(text)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestAccess(t *testing.T) {
	inv := load(t, filepath.Join(extract(t, `-- i --
a:2200 ansible_host="{{ inventory_hostname }}.{{domain}}" domain=lan ansible_user=me ansible_ssh_private_key_file=keys/a ansible_ssh_timeout=5
jinja ansible_user="{{ lookup('env', 'USER') }}"
local ansible_connection=local
vaulted ansible_password="{{ in_vault }}"
flag ansible_ssh_extra_args=-tt
[all:vars]
ansible_ssh_common_args='-o ProxyCommand="ssh -W %h:%p gate" -A -oUser=x -F cfg'
ansible_become=yes
ansible_become_method=community.general.doas
ansible_become_password="{{ root_word }}"
root_word=hunter2
-- group_vars/all/vault.yml --
$ANSIBLE_VAULT;1.1;AES256
3132
`), "i"))
	got, err := inv.hosts["a"].Access(Access{Host: client.Host{Endpoint: client.Endpoint{User: "default"}, Retries: 3}}, "/base")
	want := Access{Becomes: true, Become: client.Become{Method: "doas", Password: "hunter2"}, Host: client.Host{
		Name: "a", Endpoint: client.Endpoint{User: "me", Address: "a.lan", Port: 2200}, Retries: 3, ConnectTimeout: 5 * time.Second,
		Credentials: client.Credentials{PrivateKeyFile: "/base/keys/a"}, ConfigFile: "/base/cfg",
		Options: []client.Option{{Name: "ProxyCommand", Value: "ssh -W %h:%p gate"}, {Name: "ForwardAgent", Value: "yes"}, {Name: "User", Value: "x"}},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if !value.IsSensitive(inv.hosts["a"].Vars["root_word"]) || len(inv.Warnings) != 1 {
		t.Errorf("the password is not marked, or the vault not reported: %v", inv.Warnings)
	}
	for name, want := range map[string]string{"jinja": "Jinja expression", "local": "only by SSH", "vaulted": "in a vault", "flag": "write -tt as"} {
		if _, err := inv.hosts[name].Access(Access{}, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
