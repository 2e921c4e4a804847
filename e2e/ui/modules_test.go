package ui_test

import (
	"io/fs"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/corbel-iac/corbel/internal/server/web"
	"github.com/corbel-iac/corbel/internal/server/web/webtest"
)

// TestModules runs each of testdata/*.js in the browser, with same(what, got, want).
func TestModules(t *testing.T) {
	t.Parallel()
	server, p := httptest.NewServer(web.Handler()), webtest.Open(t)
	defer server.Close()
	p.Allow("favicon.ico")
	p.Visit(server.URL + "/assets/icon.svg")
	scripts := os.DirFS("testdata")
	names, err := fs.Glob(scripts, "*.js")
	check(t, err)
	if len(names) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, name := range names {
		script, err := fs.ReadFile(scripts, name)
		check(t, err)
		for _, fault := range webtest.Eval[[]string](p, `(async () => {
			const faults = [];
			const same = (what, got, want) => JSON.stringify(got) === JSON.stringify(want) || faults.push(what + ': ' + JSON.stringify(got) + ', want ' + JSON.stringify(want));
			await new (async () => {}).constructor('same', %s)(same);
			return faults.slice(0, 20);
		})()`, string(script)) {
			t.Errorf("%s: %s", name, fault)
		}
	}
}
