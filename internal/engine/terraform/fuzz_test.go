package terraform

import "testing"

// FuzzParseAddress requires that an address, as it is printed, reads as itself.
func FuzzParseAddress(f *testing.F) {
	for _, text := range []string{"a.b", `module.m["Team A"].a.b[0]`, `data.a.b["$${x}\n"]`, "module.m"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		printed, err := parseAddress(text, false)
		if again, errAgain := parseAddress(printed, false); err == nil && again != printed {
			t.Errorf("%q is read as %q, %v", printed, again, errAgain)
		}
	})
}
