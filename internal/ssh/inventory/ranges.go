package inventory

import (
	"cmp"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

var (
	hostWithPort = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])+):(\d+)$`)
	bracketed    = regexp.MustCompile(`^\[(.+)\]$`)
)

// expandHost reads a host with an optional port and any number of ranges.
func expandHost(pattern string) (names []string, port int, err error) {
	name := pattern
	if m := hostWithPort.FindStringSubmatch(pattern); m != nil {
		port, err = strconv.Atoi(m[2])
		if err != nil || port < 1 || port > 65535 {
			return nil, 0, fmt.Errorf("the port of %q must be from 1 to 65535", pattern)
		}
		name = m[1]
	}
	if m := bracketed.FindStringSubmatch(name); m != nil {
		if _, err := netip.ParseAddr(m[1]); err == nil {
			return []string{m[1]}, port, nil
		}
	}
	if name == "" || strings.HasSuffix(name, ":") && !strings.HasSuffix(name, "::") {
		return nil, 0, fmt.Errorf("%q is not a host; if this file is YAML, name it .yml", pattern)
	}
	names = []string{""}
	for {
		head, rest, found := strings.Cut(name, "[")
		items := []string{""}
		if found {
			spec, tail, closed := strings.Cut(rest, "]")
			items, err = expandRange(spec)
			if err != nil || !closed {
				return nil, 0, fmt.Errorf("%q has a bad range: %w", pattern, cmp.Or(err, errRange))
			}
			name = tail
		}
		if len(names)*len(items) > maxHosts {
			return nil, 0, fmt.Errorf("%q stands for more than %d hosts", pattern, maxHosts)
		}
		var longer []string
		for _, prefix := range names {
			for _, item := range items {
				longer = append(longer, prefix+head+item)
			}
		}
		names = longer
		if !found {
			return names, port, nil
		}
	}
}

var errRange = fmt.Errorf("write [FIRST:LAST] or [FIRST:LAST:STEP], such as [01:20] or [a:f]")

const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

func expandRange(spec string) ([]string, error) {
	parts := strings.Split(spec, ":")
	if len(parts) == 2 {
		parts = append(parts, "1")
	}
	if len(parts) != 3 {
		return nil, errRange
	}
	begin, end := cmp.Or(parts[0], "0"), parts[1]
	step, err := strconv.Atoi(parts[2])
	if err != nil || step < 1 || step > maxHosts {
		return nil, errRange
	}
	first := strings.Index(letters, begin)
	last := strings.Index(letters, end)
	width := 0
	alphabetic := len(begin) == 1 && len(end) == 1 && first >= 0 && last >= 0
	if !alphabetic {
		a, errA := strconv.ParseUint(begin, 10, 31)
		b, errB := strconv.ParseUint(end, 10, 31)
		if errA != nil || errB != nil {
			return nil, errRange
		}
		first, last = int(a), int(b)
	}
	if len(begin) > 1 && begin[0] == '0' {
		width = len(begin)
		if len(end) != width {
			return nil, fmt.Errorf("with leading zeros, %s and %s must have as many digits", begin, end)
		}
	}
	if first > last {
		return nil, fmt.Errorf("%s comes after %s", begin, end)
	}
	var items []string
	for i := first; i <= last && len(items) <= maxHosts; i += step {
		if alphabetic {
			items = append(items, letters[i:i+1])
		} else {
			items = append(items, fmt.Sprintf("%0*d", width, i))
		}
	}
	return items, nil
}
