package eval

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/testenv"
	"github.com/corbel-iac/corbel/internal/value"
)

// allocationsOfAStack counts them for all that a plan asks about one more stack that reads a table of some size.
func allocationsOfAStack(t *testing.T, expression string, size int) float64 {
	entries := make([]string, size)
	for i := range entries {
		entries[i] = fmt.Sprintf(`"s%d": {"name": "s%[1]d", "owner": "%s"}`, i, strings.Repeat("x", 40))
	}
	table := "{" + strings.Join(entries, ",") + "}"
	const root = `project "p" {}
		vars {
		  all     = jsondecode(file("table.json"))
		  list    = values(var.all)
		  secret  = sensitive(var.all)
		  fromHub = stack.hub.all
		}
		stack "exec" "hub" { apply = ["true"] }
		stack "exec" "late" { apply = ["true"] }
		stack "exec" "s" {
		  for_each = [for i in range(10) : "s${i}"]
		  apply    = ["true"]
		  inputs   = { v = [%s, stack.late.id] }
		}`
	p := mustLoad(t, map[string]string{"table.json": table, "corbel.hcl": fmt.Sprintf(root, expression)})
	testenv.Eventually(t, "the table to settle", func() bool {
		info, err := os.Stat(filepath.Join(p.Config.Root, "table.json"))
		return err == nil && source.Settled(info)
	})
	all, _ := value.FromJSON([]byte(table))
	outputs := func(a addr.Stack) cty.Value {
		if a.Name == "hub" {
			return cty.ObjectVal(map[string]cty.Value{"all": all})
		}
		return cty.DynamicVal
	}
	next := 0
	planNext := func() {
		n := p.Node(addr.Stack{Name: "s", Key: fmt.Sprint("s", next)})
		next++
		result, diags := p.Evaluate(n, outputs, Full)
		if diags.HasErrors() {
			t.Fatal(expression, diags)
		}
		p.Unsettled(n, result)
		p.UnsettledReads(n, result, outputs, Full)
		p.Reads(n, result, outputs, Full)
		p.ExplainSettings(n)
	}
	planNext()
	return testing.AllocsPerRun(3, planNext)
}

func TestAStackCostsTheSameHoweverLargeAValueThatItShares(t *testing.T) {
	for _, form := range []string{
		`lookup(ALL, each.key)`,
		`try(lookup(ALL, "absent-${each.key}"), null)`,
		`can(ALL) ? try(ALL, {})[each.key] : null`,
		`merge(ALL, { extra = 1 })[each.key]`,
		`merge(var.all, { own = each.key })[each.key]`,
		`sensitive(ALL)[each.key]`,
		`merge([ALL, var.all]...)[each.key]`,
		`contains(keys(ALL), each.key)`,
		`element(values(ALL), index(keys(ALL), each.key) + length(ALL))`,
		`one([ALL])[each.key]`,
		`one([for entry in var.list : entry if entry.name == each.key])`,
		`{ for name, entry in ALL : upper(name) => entry.owner }[upper(each.key)]`,
		`contains(values(ALL)[*].name, each.key)`,
		`(ALL != null ? ALL : {})[each.key]`,
		`templatestring("$${all[key].name}", { all = ALL, key = each.key })`,
	} {
		// One project has the form for each source of the table, which keeps the test quick.
		var uses []string
		for _, all := range []string{
			"var.all", "var.secret", "var.fromHub", "stack.hub.all",
			`jsondecode(file("table.json"))`, `jsondecode(templatefile("table.json", {}))`,
		} {
			uses = append(uses, strings.ReplaceAll(form, "ALL", all))
		}
		expression := strings.Join(uses, ", ")
		// Going through the larger table just once would take more than this.
		const room = 150
		few, many := allocationsOfAStack(t, expression, 100), allocationsOfAStack(t, expression, 300)
		if many > few+room {
			t.Errorf("%s takes %.0f allocations with 100 entries, and %.0f with 300", form, few, many)
		}
	}
}
