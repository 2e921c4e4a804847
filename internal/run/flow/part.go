package flow

import (
	"slices"

	"github.com/corbel-iac/corbel/internal/addr"
)

// Part returns the members that are enough to Restore a machine for one call of Finish, so that the
// end of a turn need not cost a driver more in a larger run. The run must not have been stopped, and
// active must be another stack whose turn is queued or running, so that the pass goes on.
// Part returns nil if more than limit members are needed.
//
// Only what comes after the stacks that get a result can move, and whether it does depends only on
// what comes before it.
func Part(members []Member, finished addr.Stack, report Report, active addr.Stack, limit int) []Member {
	needed := map[addr.Stack]bool{finished: true}
	for _, result := range report.Refused {
		needed[addr.Parse(result.Address)] = true
	}
	// Members usually come after their earlier stacks, and then one round finds all.
	for known := 0; known < len(needed) && len(needed) <= limit; {
		known = len(needed)
		for _, member := range members {
			if slices.ContainsFunc(member.After, func(earlier addr.Stack) bool { return needed[earlier] }) {
				needed[member.Address] = true
			}
		}
	}
	needed[active] = true
	for known := 0; known < len(needed) && len(needed) <= limit; {
		known = len(needed)
		for _, member := range slices.Backward(members) {
			if len(member.After) == 0 || !needed[member.Address] {
				continue
			}
			for _, earlier := range member.After {
				needed[earlier] = true
			}
		}
	}
	if len(needed) > limit {
		return nil
	}
	var part []Member
	for _, member := range members {
		if needed[member.Address] {
			part = append(part, member)
		}
	}
	return part
}
