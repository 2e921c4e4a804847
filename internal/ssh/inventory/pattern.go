package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/corbel-iac/corbel/internal/suggest"
)

var (
	patternTerm = regexp.MustCompile(`(?:[^\s:\[\]]|\[[^\]]*\])+`)
	subscript   = regexp.MustCompile(`^(.+)\[(?:(-?\d+)|(\d*):(\d*))\]$`)
)

// Select returns the hosts that a pattern such as web:&prod:!web03 matches, in
// Ansible's order. Unlike Ansible it refuses a name that is no host or group,
// since a mistyped exclusion would otherwise exclude nothing.
func (inv *Inventory) Select(pattern string) ([]*Host, error) {
	terms := patternTerm.FindAllString(pattern, -1)
	if _, err := netip.ParseAddr(pattern); err == nil || strings.Contains(pattern, ",") {
		terms = strings.Split(pattern, ",")
	}
	var chosen []*Host
	var filters []func(*Host) bool
	union := false
	for _, term := range terms {
		term = strings.TrimSpace(term)
		if term == "" {
			continue
		}
		operator := term[0]
		if operator == '!' || operator == '&' {
			term = term[1:]
		}
		hosts, err := inv.match(term)
		if err != nil {
			return nil, err
		}
		if operator != '!' && operator != '&' {
			chosen, union = append(chosen, hosts...), true
			continue
		}
		in := map[*Host]bool{}
		for _, h := range hosts {
			in[h] = true
		}
		filters = append(filters, func(h *Host) bool { return in[h] == (operator == '!') })
	}
	if !union && len(filters) == 0 {
		return nil, fmt.Errorf("the pattern %q is empty; %q is every host", pattern, groupAll)
	}
	if !union {
		chosen = inv.groups[groupAll].members()
	}
	for _, drop := range filters {
		chosen = slices.DeleteFunc(chosen, drop)
	}
	return distinct(chosen), nil
}

func distinct(hosts []*Host) []*Host {
	seen := map[*Host]bool{}
	return slices.DeleteFunc(hosts, func(h *Host) bool {
		repeated := seen[h]
		seen[h] = true
		return repeated
	})
}

func (inv *Inventory) match(term string) ([]*Host, error) {
	if h := inv.hosts[term]; h != nil {
		return []*Host{h}, nil
	}
	m := subscript.FindStringSubmatch(term)
	if m == nil || term[0] == '~' {
		return inv.matchNames(term)
	}
	hosts, err := inv.matchNames(m[1])
	if err != nil {
		return nil, err
	}
	first, _ := strconv.Atoi(cmp.Or(m[2], m[3]))
	last, _ := strconv.Atoi(cmp.Or(m[2], m[4], strconv.Itoa(len(hosts))))
	if first < 0 {
		first, last = first+len(hosts), last+len(hosts)
	}
	if m[2] != "" && (first < 0 || first >= len(hosts)) {
		return nil, fmt.Errorf("%s is out of range: %s has %d hosts", term, m[1], len(hosts))
	}
	first = min(first, len(hosts))
	return hosts[first:max(first, min(last, len(hosts)-1)+1)], nil
}

func (inv *Inventory) matchNames(term string) ([]*Host, error) {
	glob := strings.ReplaceAll(term, "[!", "[^")
	_, err := path.Match(glob, "")
	matches := func(name string) bool { ok, _ := path.Match(glob, name); return ok }
	if expression, ok := strings.CutPrefix(term, "~"); ok {
		var re *regexp.Regexp
		re, err = regexp.Compile("^(?:" + expression + ")")
		matches = re.MatchString
	}
	if err != nil {
		return nil, fmt.Errorf("the pattern %q cannot be read: %w", term, err)
	}
	var hosts []*Host
	wild := strings.ContainsAny(term, "~*?[")
	isGroup := false
	for _, g := range inv.groupOrder {
		if matches(g.name) {
			hosts = append(hosts, g.members()...)
			isGroup = true
		}
	}
	for _, h := range inv.hostOrder {
		if (wild || !isGroup) && matches(h.Name) {
			hosts = append(hosts, h)
		}
	}
	if len(hosts) == 0 && !wild && !isGroup {
		names := slices.Concat(slices.Sorted(maps.Keys(inv.groups)), slices.Sorted(maps.Keys(inv.hosts)))
		return nil, fmt.Errorf("the inventory has no host or group %q.%s", term, suggest.Sentence(term, names))
	}
	return distinct(hosts), nil
}
