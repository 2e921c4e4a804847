// Package web is the pages of the UI, as static files. They hold no data and need no
// session: all that they show, they fetch from the API.
package web

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
)

//go:embed assets
var assets embed.FS

// mediaTypes does not depend on the machine's mime.types.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".svg":  "image/svg+xml",
	".txt":  "text/plain; charset=utf-8",
}

// file is an asset that has been asked for.
type file struct {
	plain, packed []byte
	sum           string
}

type handler struct{ files sync.Map }

// Handler serves /assets, and for any other path the one page, whose script shows
// the view that the path names.
func Handler() http.Handler { return &handler{} }

func (h *handler) open(name string) *file {
	if f, ok := h.files.Load(name); ok {
		return f.(*file)
	}
	plain, err := assets.ReadFile(name)
	if err != nil || mediaTypes[path.Ext(name)] == "" {
		return nil
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(plain) // a buffer takes anything
	_ = w.Close()
	sum := sha256.Sum256(plain)
	f := &file{plain, packed.Bytes(), hex.EncodeToString(sum[:12])}
	h.files.Store(name, f)
	return f
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, status := "assets/index.html", http.StatusOK
	switch first, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); first {
	case "assets":
		name = r.URL.Path[1:]
	case "", "new", "deployments", "runs":
	default:
		status = http.StatusNotFound
	}
	f := h.open(name)
	if f == nil {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	body, tag := f.plain, `"`+f.sum+`"`
	packed := takesGzip(r.Header.Get("Accept-Encoding"))
	if packed {
		body, tag = f.packed, `"`+f.sum+`-gzip"`
	}
	// A browser asks again each time, so that an upgrade shows at once.
	header.Set("Cache-Control", "no-cache")
	header.Set("Vary", "Accept-Encoding")
	header.Set("ETag", tag)
	if status == http.StatusOK && strings.Contains(r.Header.Get("If-None-Match"), tag) {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	header.Set("Content-Type", mediaTypes[path.Ext(name)])
	if packed {
		header.Set("Content-Encoding", "gzip")
	}
	header.Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client may have gone
}

func takesGzip(accepted string) bool {
	for coding := range strings.SplitSeq(strings.ReplaceAll(accepted, " ", ""), ",") {
		if name, weight, weighed := strings.Cut(coding, ";q="); name == "gzip" {
			return !weighed || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}
