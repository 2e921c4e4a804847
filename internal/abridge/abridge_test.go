package abridge

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestList(t *testing.T) {
	items := []string{"a", "b", "c"}
	for most, want := range map[int]string{1: "a, and 2 more", 2: "a, b, and 1 more", 3: "a, b, c", 4: "a, b, c"} {
		if got := strings.Join(List(items, most), ", "); got != want {
			t.Errorf("List with at most %d gives %q, want %q", most, got, want)
		}
	}
	if got := strings.Join(items, ""); got != "abc" {
		t.Errorf("List changed its argument to %q", got)
	}
}

func TestErrors(t *testing.T) {
	err := Errors([]error{io.EOF, io.ErrClosedPipe, io.ErrNoProgress}, 1)
	if !errors.Is(err, io.EOF) || err.Error() != "EOF\nand 2 more" {
		t.Errorf("got %q", err)
	}
	if err := Errors(nil, 1); err != nil {
		t.Errorf("no errors give %v", err)
	}
}
