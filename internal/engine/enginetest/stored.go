package enginetest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// unreadable are records that no engine may act on.
var unreadable = []string{`{"version": 1000, "hosts": 1}`, `{"version": 1`, `{}`}

// refusesUnreadablePayloads is given a plan with work, and must leave it undone.
func refusesUnreadablePayloads(t *testing.T, h *Harness, p plan.Plan) {
	t.Helper()
	if p.Payload == nil {
		return
	}
	for _, text := range unreadable {
		p.Payload = []byte(text)
		if _, err := h.TryApply(t.Context(), &p); !isHeld(err) {
			t.Errorf("the payload %s gives %v, and does not hold the stack", text, err)
		}
	}
}

// refusesUnreadableMemories is for a kind that would else run its commands again.
func refusesUnreadableMemories(t *testing.T, h *Harness) {
	t.Helper()
	defer func(kept *Memory) { h.Memory = kept }(h.Memory)
	for _, text := range unreadable {
		h.Memory = &Memory{record: []byte(text)}
		if _, err := h.TryPlan(t.Context(), engine.Request{}); !isHeld(err) {
			t.Errorf("the memory %s gives %v, and does not hold the stack", text, err)
		}
	}
}

func isHeld(err error) bool {
	_, held := errors.AsType[*engine.HeldError](err)
	return held
}

// Released checks that a T still takes in all of testdata/released/NAME-V.jsonl,
// for each version V up to newest. Those files hold what a release stored, a
// record to a line. Never write one again: users have such records too.
func Released[T any](t *testing.T, name string, newest int) {
	t.Helper()
	for version := 1; version <= newest; version++ {
		path := filepath.Join("testdata", "released", fmt.Sprintf("%s-%d.jsonl", name, version))
		data, err := os.ReadFile(path)
		if err != nil || len(data) == 0 {
			t.Fatalf("%s must hold records of that version: %v", path, err)
		}
		for line := range bytes.Lines(data) {
			var record T
			if err := engine.ReadStored(line, newest, &record); err != nil {
				t.Fatalf("a record in %s %v", path, err)
			}
			again, err := json.Marshal(record)
			var was, is any
			if err := errors.Join(err, json.Unmarshal(line, &was), json.Unmarshal(again, &is)); err != nil {
				t.Fatal(err)
			}
			if !holds(is, was) {
				t.Errorf("%s has\n%swhich now reads as\n%s", path, line, again)
			}
		}
	}
}

// holds reports whether a JSON value has all of another, and perhaps more fields.
func holds(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, ok := whole.(map[string]any)
		for name, v := range part {
			ok = ok && holds(fields[name], v)
		}
		return ok || len(part) == 0
	case []any:
		items, _ := whole.([]any)
		ok := len(items) == len(part)
		for i := range part {
			ok = ok && holds(items[i], part[i])
		}
		return ok
	}
	return reflect.DeepEqual(whole, part)
}
