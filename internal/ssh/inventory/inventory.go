// Package inventory reads static Ansible inventories, INI and YAML, and selects
// hosts from them by Ansible's patterns. It runs no inventory scripts or
// plugins, opens no vaults and evaluates no Jinja.
package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

const (
	groupAll       = "all"
	groupUngrouped = "ungrouped"
	// maxHosts bounds what a mistyped range can cost.
	maxHosts = 100_000
)

// Vars are variables by name.
type Vars map[string]cty.Value

// Inventory is a set of hosts and the groups that they are in.
type Inventory struct {
	// Warnings tell of what was passed over.
	Warnings []string

	hosts      map[string]*Host
	hostOrder  []*Host
	groups     map[string]*group
	groupOrder []*group
}

// Host is one host of an inventory.
type Host struct {
	Name string
	// Vars are its own and its groups', by Ansible's precedence. Passwords are
	// marked sensitive.
	Vars Vars
	// Groups are the sorted names of all that hold it, less "all".
	Groups []string

	own, fromFiles Vars
	parents        []*group
}

type group struct {
	name              string
	hosts             []*Host
	children, parents []*group
	own, fromFiles    Vars
	depth             int
}

func newInventory() *Inventory {
	inv := &Inventory{hosts: map[string]*Host{}, groups: map[string]*group{}}
	_ = inv.group(groupAll).addChild(inv.group(groupUngrouped))
	return inv
}

// group returns a group, which it adds if it is new.
func (inv *Inventory) group(name string) *group {
	if inv.groups[name] == nil {
		inv.groups[name] = &group{name: name, own: Vars{}, fromFiles: Vars{}}
		inv.groupOrder = append(inv.groupOrder, inv.groups[name])
	}
	return inv.groups[name]
}

// addHosts adds the hosts that a pattern such as web[1:3]:2222 stands for.
func (inv *Inventory) addHosts(g *group, pattern string, vars Vars) error {
	names, port, err := expandHost(pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		h := inv.hosts[name]
		if h == nil {
			if len(inv.hosts) == maxHosts {
				return fmt.Errorf("there are more than %d hosts", maxHosts)
			}
			h = &Host{Name: name, own: Vars{}, fromFiles: Vars{}}
			inv.hosts[name] = h
			inv.hostOrder = append(inv.hostOrder, h)
			if port != 0 {
				h.own["ansible_port"] = cty.NumberIntVal(int64(port))
			}
		}
		if !slices.Contains(h.parents, g) {
			g.hosts = append(g.hosts, h)
			h.parents = append(h.parents, g)
		}
		maps.Copy(h.own, vars)
	}
	return nil
}

func (g *group) addChild(child *group) error {
	if child.name == groupAll || slices.Contains(reach([]*group{g}, parentsOf), child) {
		return fmt.Errorf("the group %q cannot be a child of %q, which it holds", child.name, g.name)
	}
	if !slices.Contains(child.parents, g) {
		g.children = append(g.children, child)
		child.parents = append(child.parents, g)
	}
	return nil
}

func parentsOf(g *group) []*group  { return g.parents }
func childrenOf(g *group) []*group { return g.children }

// reach returns the groups and all that next leads to, breadth first.
func reach(start []*group, next func(*group) []*group) []*group {
	var found []*group
	seen := map[*group]bool{}
	for queue := slices.Clone(start); len(queue) > 0; queue = queue[1:] {
		if g := queue[0]; !seen[g] {
			seen[g] = true
			found = append(found, g)
			queue = append(queue, next(g)...)
		}
	}
	return found
}

// members returns the hosts of a group and its descendants, with repeats.
func (g *group) members() []*Host {
	var hosts []*Host
	for _, descendant := range reach([]*group{g}, childrenOf) {
		hosts = append(hosts, descendant.hosts...)
	}
	return hosts
}

// findDepth returns how far below "all" the group is by its longest path, and remembers that.
func (g *group) findDepth() int {
	if g.depth == 0 {
		for _, parent := range g.parents {
			g.depth = max(g.depth, parent.findDepth()+1)
		}
	}
	return g.depth
}

const priorityVar = "ansible_group_priority"

func (g *group) priority() int {
	if v, ok := g.own[priorityVar]; ok {
		text, _ := value.Text(v)
		n, _ := strconv.Atoi(text)
		return n
	}
	return 1
}

// finish puts everything under "all" and works out each host's variables.
func (inv *Inventory) finish() {
	all := inv.groups[groupAll]
	ungrouped := inv.groups[groupUngrouped]
	for _, g := range inv.groupOrder {
		if g != all && len(g.parents) == 0 {
			_ = all.addChild(g)
		}
	}
	implicit := func(g *group) bool { return g == all || g == ungrouped }
	ungrouped.hosts = nil
	for _, h := range inv.hostOrder {
		h.parents = slices.DeleteFunc(h.parents, implicit)
		if len(h.parents) == 0 {
			h.parents = []*group{ungrouped}
			ungrouped.hosts = append(ungrouped.hosts, h)
		}
		groups := reach(h.parents, parentsOf)
		slices.SortFunc(groups, func(a, b *group) int {
			return cmp.Or(a.findDepth()-b.findDepth(), a.priority()-b.priority(), cmp.Compare(a.name, b.name))
		})
		h.Vars = Vars{}
		for _, g := range groups {
			maps.Copy(h.Vars, g.own)
		}
		delete(h.Vars, priorityVar)
		for _, g := range groups {
			maps.Copy(h.Vars, g.fromFiles)
			if g != all {
				h.Groups = append(h.Groups, g.name)
			}
		}
		maps.Copy(h.Vars, h.own)
		maps.Copy(h.Vars, h.fromFiles)
		slices.Sort(h.Groups)
		h.markPasswords()
	}
}
