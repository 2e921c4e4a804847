package kops

import (
	"strings"
	"testing"
)

// FuzzReport requires that no text from kops makes a panic, or more findings than lines.
func FuzzReport(f *testing.F) {
	f.Add("Will create resources:\n  VPC/a\n  \tCIDR \t10.0.0.0/16\n\nWill modify resources:\n  LaunchTemplate/n.a\n  \tUserData\n  \t\t+ x\n\nWill delete items:\n  Subnet b\n")
	f.Add("NAME\tSTATUS\tNEEDUPDATE\nnodes\tNeedsUpdate\t1\n")
	f.Add("TYPE\tNAME\tID\nvpc\ta\tvpc-1\n")
	f.Fuzz(func(t *testing.T, text string) {
		if found := max(len(parseDryRun(text)), len(parseOutdated(text)), len(countDeletions(text))); found > strings.Count(text, "\n")+1 {
			t.Errorf("%d findings", found)
		}
	})
}
