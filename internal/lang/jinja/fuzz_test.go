package jinja

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// FuzzRender requires that any text renders or is refused at a line, and that
// the refusal is no caught panic.
func FuzzRender(f *testing.F) {
	cases, err := os.ReadFile("testdata/same.txtar")
	if err != nil {
		f.Fatal(err)
	}
	for line := range strings.Lines(string(cases)) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, source string) {
		_, err := render(source, map[string]string{"part": "{% macro m(a, b=1) %}{{ a }}{% endmacro %}{% block b %}x{% endblock %}"}, func(*Error) {})
		if e, ok := errors.AsType[*Error](err); err != nil && (!ok || e.Line < 1 || strings.HasPrefix(e.Message, "corbel cannot render this")) {
			t.Fatal(err)
		}
	})
}
