package flow

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/event"
)

func TestAPartHasOnlyWhatTheEndOfATurnCanMove(t *testing.T) {
	graph := members("hub a:hub b:hub other c:a,other d:c e f:e")
	for _, c := range []struct {
		finished, active string
		limit            int
		want             string
	}{
		{"b", "e", 9, "hub b e"},
		{"a", "f", 9, "hub a other c d e f"},
		{"a", "f", 6, ""},
	} {
		var names []string
		for _, member := range Part(graph, addr.Parse(c.finished), Report{}, addr.Parse(c.active), c.limit) {
			names = append(names, member.Address.String())
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestAPartActsAsTheWholeRun(t *testing.T) {
	workflow, smaller := Reviewed(Approval{Unasked: AllowSafe, Others: AskTogether}), 0
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 2))
		graph := randomGraph(random)
		random.Shuffle(len(graph), func(i, j int) { graph[i], graph[j] = graph[j], graph[i] })
		stored := &tables{Snapshot: Snapshot{Turns: map[addr.Stack]Position{}}}
		for _, member := range graph {
			stored.Turns[member.Address] = Position{State: Waiting}
		}
		for input := "begin"; !stored.ended; input = stored.nextInput(random, graph) {
			// expectSame tries an input with each other active stack.
			expectSame := func(input string, finished addr.Stack, r Report) {
				want := describe(report(Restore(workflow, graph, stored.Snapshot), input))
				for _, other := range graph {
					state := stored.Turns[other.Address].State
					if other.Address == finished || state != Queued && state != Running {
						continue
					}
					part := Part(graph, finished, r, other.Address, len(graph))
					if got := describe(report(Restore(workflow, part, stored.Snapshot), input)); got != want {
						t.Fatalf("seed %d: %q gives %q in a part, and %q in the whole", seed, input, got, want)
					}
					if len(part) < len(graph) {
						smaller++
					}
				}
			}
			name, _, _ := strings.Cut(input, " ")
			if finished := addr.Parse(name); stored.Turns[finished].State == Running && !stored.Stopped {
				expectSame(input, finished, Report{})
				refused := graph[random.IntN(len(graph))].Address.String()
				expectSame(name+" strands "+refused, finished, Report{Refused: []event.Result{{Address: refused}}})
			}
			actions := report(Restore(workflow, graph, stored.Snapshot), input)
			stored.noteInput(input)
			stored.note(actions)
		}
	}
	if smaller < 1000 {
		t.Errorf("only %d parts were smaller than their runs", smaller)
	}
}
