package pulls

import (
	"context"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/server/api"
	"github.com/corbel-iac/corbel/internal/server/forge"
	"github.com/corbel-iac/corbel/internal/server/store"
)

func TestWhichCommentsAskForAPlan(t *testing.T) {
	for comment, want := range map[string]bool{
		"corbel plan": true, "\ufeff Corbel\tplan \r\nplease": true, "`corbel plan`": true, "corbel plan 0123ABC": true,
		"": false, "corbel": false, "corbel apply": false, "corbel plan failed": false, "> corbel plan": false,
		"why not\ncorbel plan": false, opening("mark") + "corbel plan": false,
	} {
		if _, got := parseCommand(comment); got != want {
			t.Errorf("%q: got %t", comment, got)
		}
	}
}

func TestWhichCommitACommentIsAbout(t *testing.T) {
	noon := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	head := store.Head{Commit: strings.Repeat("ab", 20), Seen: noon, Noted: noon}
	for name, c := range map[string]struct {
		body, commit       string
		written, delivered time.Duration
		want               bool
	}{
		"written after the push":    {"corbel plan", "", time.Second, time.Second, true},
		"in the same second, after": {"corbel plan", "", 0, time.Millisecond, true},
		"delivered before the push": {"corbel plan", "", 0, -time.Millisecond, false},
		"written before, and late":  {"corbel plan", "", -time.Second, time.Hour, false},
		"the forge names the head":  {"corbel plan", head.Commit, -time.Hour, -time.Hour, true},
		"the forge names another":   {"corbel plan", "cd", time.Hour, time.Hour, false},
		"it names the head":         {"corbel plan abababababab", "", -time.Hour, -time.Hour, true},
		"it names too little":       {"corbel plan abababa", head.Commit, time.Hour, time.Hour, false},
		"it names another":          {"corbel plan cdcdcdcdcdcd", head.Commit, time.Hour, time.Hour, false},
	} {
		d := &store.Delivery{}
		d.Said = forge.Event{Commit: c.commit, Comment: forge.Comment{Body: c.body, Created: noon.Add(c.written)}}
		d.Time = noon.Add(c.delivered)
		if got := isAbout(d, head); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

// countingForge lets all but "stranger" write, and counts the questions about each login.
type countingForge struct {
	forge.Forge
	asked map[string]int
}

func (f countingForge) CanWrite(_ context.Context, user forge.User) (bool, error) {
	f.asked[user.Login]++
	return user.Login != "stranger", nil
}

func TestTheForgeIsAskedAboutEachUserOnceInAReview(t *testing.T) {
	asked := map[string]int{}
	e := &errand{forge: countingForge{asked: asked}}
	for i, login := range []string{"member", "stranger", "author", "member", "stranger"} {
		said := forge.Event{Kind: forge.Commented, Sender: forge.User{Login: login}}
		said.Comment = forge.Comment{ID: int64(i + 1), Body: "corbel plan"}
		e.waiting = append(e.waiting, &store.Delivery{Said: said})
	}
	for reviews := 1; reviews <= 2; reviews++ {
		r := newReview(e)
		r.known, r.pull = &store.Pull{}, &forge.Pull{Author: forge.User{Login: "author"}}
		ask, err := r.findAsk(t.Context())
		if err != nil || ask != e.waiting[3] || e.waiting[4].Status != api.DeliveryIgnored {
			t.Fatalf("the comment that asks is %+v: %v", ask, err)
		}
		if want := map[string]int{"member": reviews, "stranger": reviews, "author": reviews}; !maps.Equal(asked, want) {
			t.Errorf("after %d reviews the questions are %v", reviews, asked)
		}
	}
}

func TestEachPartOfACommentIsBounded(t *testing.T) {
	for _, text := range []string{strings.Repeat("é\n", 99_999), strings.Repeat("`", 99_999), strings.Repeat("@", 99_999)} {
		if a, b := fenced(text, sectionBytes), list([]string{text, text}); len(a)+len(b) > 2*sectionBytes {
			t.Errorf("the parts have %d and %d bytes", len(a), len(b))
		}
	}
	if got := clip(strings.Repeat("é😀\n", 99)); len([]rune(got)) != 140 || strings.ContainsAny(got, "😀\n") {
		t.Errorf("the description is %q", got)
	}
}
