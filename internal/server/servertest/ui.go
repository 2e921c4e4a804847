package servertest

import (
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// UI is a `corbel ui`.
type UI struct {
	*Process
	// Link is the first that it printed.
	Link string

	site *Site
	keys io.Writer
}

var link = regexp.MustCompile(`http://\S+/enter\?key=\w+\n`)

// UI starts one for the project in a folder.
func (s *Site) UI(dir string) *UI {
	s.T.Helper()
	stdin, keys, err := os.Pipe()
	Check(s.T, err)
	defer stdin.Close()
	s.T.Cleanup(func() { keys.Close() })
	u := &UI{Process: s.Start(stdin, "/enter?key=", "ui", "-C", dir), site: s, keys: keys}
	u.Link = strings.TrimSpace(link.FindString(u.Log()))
	u.URL, _, _ = strings.Cut(u.Link, "/enter")
	return u
}

// NewLink presses Enter, and returns what that prints.
func (u *UI) NewLink() string {
	u.site.T.Helper()
	links := func() []string { return link.FindAllString(u.Log(), -1) }
	before := len(links())
	_, err := io.WriteString(u.keys, "\n")
	Check(u.site.T, err)
	testenv.Eventually(u.site.T, "a new link", func() bool { return len(links()) > before })
	return strings.TrimSpace(links()[before])
}
