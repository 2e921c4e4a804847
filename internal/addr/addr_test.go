package addr

import (
	"strings"
	"testing"
)

var all = []Stack{{"", "prod", ""}, {"prod", "app", "a/b"}, {"prod", "app", "eu"}, {"prod", "net", ""}, {"prod/[x]", "net", ""}, {"production", "db", ""}}

func TestSelect(t *testing.T) {
	for _, c := range []struct{ from, selector, want string }{
		{"", "prod", "prod"},
		{"", "prod/", "prod/app:a/b prod/app:eu prod/net prod/[x]/net"},
		{"prod", "app", "prod/app:a/b prod/app:eu"},
		{"prod", "app:a/b", "prod/app:a/b"},
		{"prod", "app:e*", "prod/app:eu"},
		{"prod", ".", "prod/app:a/b prod/app:eu prod/net prod/[x]/net"},
		{"prod", "/production", "production/db"},
		{"prod", "../prod", "prod"},
		{"prod/[x]", "n*", "prod/[x]/net"},
		{"", "**/net", "prod/net prod/[x]/net"},
		{"", "*tion", "production/db"},
		{"prod", "../..", "outside the project"},
		{"", "prod/nett", `Did you mean "prod/net"`},
		{"", "[", "not a valid glob"},
	} {
		stacks, err := Select(all, c.from, []string{c.selector})
		if got := strings.Join(Strings(stacks), " "); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q from %q gives %q, %v; want %q", c.selector, c.from, got, err, c.want)
		}
	}
}

// State is found by slugs, so these values must never change.
func TestSlug(t *testing.T) {
	for _, c := range []struct {
		name  string
		limit int
		want  string
	}{
		{"shop/staging/network", 80, "shop-staging-network-c09d115b11"},
		{"shop/staging/network", 16, "shop-c09d115b11"},
		{"shop/staging/network", 10, "c09d115b11"},
	} {
		if got := Slug(c.name, '-', c.limit); got != c.want {
			t.Errorf("Slug(%q, %d) = %q, want %q", c.name, c.limit, got, c.want)
		}
	}
	if Slug("a/b", '-', 80) == Slug("a-b", '-', 80) {
		t.Error("two names share a slug")
	}
}

func FuzzSelect(f *testing.F) {
	f.Add("prod", "**/n{a,e}t")
	f.Add("", "/prod/app:eu")
	f.Fuzz(func(t *testing.T, from, selector string) {
		if stacks, err := Select(all, from, []string{selector}); (err == nil) == (len(stacks) == 0) {
			t.Errorf("%v with the error %v", stacks, err)
		}
	})
}

// FuzzParse requires that an address, as it is printed, reads as itself, and that
// its slug fits.
func FuzzParse(f *testing.F) {
	f.Add("prod/eu west/app:a/b:c")
	f.Fuzz(func(t *testing.T, text string) {
		a := Parse(text)
		if again := Parse(a.String()); again != a {
			t.Errorf("%#v is read as %#v", a, again)
		}
		if slug := Slug(text, '-', 40); slug == "" || len(slug) > 40 || strings.ContainsAny(slug, "/. ") {
			t.Errorf("the slug is %q", slug)
		}
	})
}

func TestNearMissWorksFromAFolder(t *testing.T) {
	if _, err := Select(all, "prod", []string{"nte"}); err == nil || !strings.Contains(err.Error(), `"/prod/net"`) {
		t.Error(err)
	}
}
