package view

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/plan"
)

func TestCommentFitsAndPutsDeletesFirst(t *testing.T) {
	summary := &event.Summary{Command: "plan"}
	var plans []*event.Plan
	for i := range 1000 {
		p := &event.Plan{Address: fmt.Sprintf("s%d|<b>", i)}
		for range 50 {
			p.Changes = append(p.Changes, event.Change{Address: "r", Action: plan.Create, Attributes: []plan.Difference{{Path: "a", After: json.RawMessage("\"```</details>\"")}}})
		}
		if i == 999 {
			p.Changes[0].Action = plan.Delete
		}
		plans, summary.Stacks = append(plans, p), append(summary.Stacks, event.Result{Address: p.Address, Status: plan.Changes, Changes: p.Changes})
	}
	text := string(Comment(summary, plans))
	if len(text) > MaxCommentBytes || len(text) < MaxCommentBytes/2 {
		t.Errorf("the comment has %d bytes", len(text))
	}
	for _, want := range []string{"1000 stacks", "|---|\n| <code>s999\\|&lt;b&gt;</code> |", "<b>s999|&lt;b&gt;</b>", "````diff\n- delete r", "do not fit"} {
		if !strings.Contains(text, want) {
			t.Errorf("the comment lacks %q", want)
		}
	}
}

func TestBoardFitsASmallTerminal(t *testing.T) {
	now := time.Now()
	var b board
	b.track(event.Event{Type: event.Start, Phase: "apply", Total: 1000, Time: now})
	for i := range 200 {
		stack := fmt.Sprint(strings.Repeat("長い/", 20), i)
		b.track(event.Event{Type: event.Phase, Stack: stack, Phase: "apply", Time: now})
		b.track(event.Event{Type: event.Output, Stack: stack, Line: "\x1b[2J\r\n" + strings.Repeat("wide 字\t", 50)})
	}
	lines := b.lines(&View{}, now, 80, 24)
	for _, line := range lines {
		if cells.String(line) >= 80 || strings.ContainsAny(line, "\x1b\r\n\t") {
			t.Errorf("a row is %q", line)
		}
	}
	if len(lines) > 12 || !strings.Contains(lines[len(lines)-1], "0/1000, 200 running") {
		t.Errorf("the board is %q", lines)
	}
}

func TestTextIsShownAsALineDiff(t *testing.T) {
	got := (&View{}).differencesText([]plan.Difference{{Path: "content", Before: json.RawMessage(`"a\nb\n"`), After: json.RawMessage(`"a\nc\n"`)}})
	if want := "~ content =\n      a\n    - b\n    + c\n"; got != want {
		t.Errorf("got %q", got)
	}
}
