package inventory

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

// FuzzInventory reads any text as INI and as YAML, and selects from it. A
// refusal names the file, and a selection has no host twice.
func FuzzInventory(f *testing.F) {
	estate, err := txtar.ParseFile("testdata/estate.txtar")
	if err != nil {
		f.Fatal(err)
	}
	patterns := []string{"all", "web:&prod:!web03", "web[0:1],db[-1]", "~(web|db).*", "*1*"}
	for i, file := range estate.Files {
		f.Add(string(file.Data), patterns[i%len(patterns)])
	}
	f.Add("[web]\nw[01:03]:2222 a='x y' b=[1,{'k':(2,)}] ansible_ssh_common_args='-J a -o B=c'\n[p:children]\nweb\n[p:vars]\nc=1.5e3\n", "p[1:]")
	f.Add("all:\n  hosts: &h {a: {x: 0x1f}, 'b[a:c]': }\n  children:\n    g: {hosts: {<<: *h}, vars: {v: !!str 1}}\n", "g")
	f.Fuzz(func(t *testing.T, text, pattern string) {
		ini, yaml := newInventory(), newInventory()
		for inv, err := range map[*Inventory]error{ini: ini.readINI("the-file", text), yaml: yaml.readYAML("the-file", []byte(text))} {
			if err != nil {
				if !strings.Contains(err.Error(), "the-file") {
					t.Errorf("%q does not name the file", err)
				}
				continue
			}
			inv.finish()
			hosts, _ := inv.Select(pattern)
			seen := map[string]bool{}
			for _, h := range hosts {
				if seen[h.Name] {
					t.Errorf("%q is selected twice", h.Name)
				}
				seen[h.Name] = true
				_, _ = h.Access(Access{}, "/nowhere")
			}
		}
	})
}
