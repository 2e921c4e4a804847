package web

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func get(path string, headers ...string) *httptest.ResponseRecorder {
	request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	Handler().ServeHTTP(answer, request)
	return answer
}

func TestPaths(t *testing.T) {
	for path, want := range map[string]struct {
		status int
		media  string
	}{
		"/": {200, "text/html"}, "/runs/1/logs": {200, "text/html"}, "/elsewhere": {404, "text/html"}, "/assets/main.js": {200, "text/javascript"},
		"/assets/css": {404, "text/plain"}, "/assets/none.js": {404, "text/plain"}, "/assets/../web.go": {404, "text/plain"},
	} {
		if got := get(path); got.Code != want.status || !strings.HasPrefix(got.Header().Get("Content-Type"), want.media) {
			t.Errorf("%s: %d %s, want %v", path, got.Code, got.Header().Get("Content-Type"), want)
		}
	}
}

func TestCompressionAndTags(t *testing.T) {
	const path = "/assets/main.js"
	plain, packed := get(path, "Accept-Encoding", "gzip;q=0.0, br"), get(path, "Accept-Encoding", "br, gzip; q=0.5")
	unpacked, err := gzip.NewReader(packed.Body)
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := io.ReadAll(unpacked); !bytes.Equal(text, plain.Body.Bytes()) {
		t.Error("the two forms differ")
	}
	tag := packed.Header().Get("ETag")
	if got := get(path, "Accept-Encoding", "gzip", "If-None-Match", "W/"+tag); got.Code != http.StatusNotModified || got.Body.Len() > 0 {
		t.Errorf("with its own tag: %d", got.Code)
	}
	if get(path, "If-None-Match", tag).Code != http.StatusOK || get("/assets/dom.js", "Accept-Encoding", "gzip", "If-None-Match", tag).Code != http.StatusOK {
		t.Error("a tag serves for another form or file")
	}
}

// The policy refuses these too, but only where a browser knows Trusted Types, and once the line is reached.
func TestNoScriptMakesMarkupFromText(t *testing.T) {
	forbidden := regexp.MustCompile(`(?i)innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|DOMParser`)
	err := fs.WalkDir(assets, "assets", func(name string, entry fs.DirEntry, err error) error {
		if name == "assets/libraries" {
			return fs.SkipDir
		}
		if text, _ := assets.ReadFile(name); forbidden.Match(text) {
			t.Errorf("%s has %s", name, forbidden.Find(text))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
