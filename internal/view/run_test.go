package view

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

// A server's question is withdrawn when someone answers it in a browser.
func TestAWithdrawnQuestionLeavesTheNextItsAnswer(t *testing.T) {
	for _, c := range []struct{ name, between, answer string }{
		{"nothing is typed between them", "", "yes"},
		{"an answer comes too late for the first", "yes\n", "no"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				in, keyboard := io.Pipe()
				defer keyboard.Close()
				r := (&View{Out: io.Discard, Err: &strings.Builder{}}).Replay()
				withdrawn, withdraw := context.WithCancel(t.Context())
				withdraw()
				if r.Confirm(withdrawn, in, "First?") {
					t.Fatal("a withdrawn question was confirmed")
				}
				synctest.Wait()
				if c.between != "" {
					_, _ = io.WriteString(keyboard, c.between)
					synctest.Wait()
				}
				got := "no answer"
				go func() { got, _ = r.Ask(t.Context(), in, "Second?") }()
				synctest.Wait()
				_, _ = io.WriteString(keyboard, c.answer+"\n")
				synctest.Wait()
				if got != c.answer {
					t.Errorf("the second question got %q, want %q", got, c.answer)
				}
			})
		})
	}
}
