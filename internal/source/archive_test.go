package source

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestPackTakesAllButGitAndLinksThatLeadOut(t *testing.T) {
	dir, long := t.TempDir(), strings.Repeat("é", 100)
	for _, name := range []string{".git/config", "sub/.git", "sub/file", long} {
		check(t, testenv.WriteFile(filepath.Join(dir, name), "text"))
	}
	for name, target := range map[string]string{"in": "sub/file", "out": "..", "nowhere": "gone"} {
		check(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	archive, leftOut, err := Pack(dir)
	check(t, err)
	var got []string
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		content, err := io.ReadAll(r)
		check(t, err)
		got = append(got, header.Name+"="+header.Linkname+string(content))
	}
	want := []string{".=", "in=sub/file", "sub=", "sub/file=text", long + "=text"}
	if !slices.Equal(got, want) || !slices.Equal(leftOut, []string{"nowhere", "out"}) {
		t.Errorf("the archive has %q, and leaves out %q", got, leftOut)
	}
	headers, _, err := headersOf(dir)
	check(t, err)
	if room, _ := sizeOfArchive(headers); int64(cap(archive)) != room {
		t.Errorf("the buffer grew from %d bytes to %d", room, cap(archive))
	}
}

func TestPackRefusesFilesThatAreTooLargeTogether(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		path := filepath.Join(dir, name)
		check(t, errors.Join(os.WriteFile(path, nil, 0o644), os.Truncate(path, MaxArchiveBytes/2+1)))
	}
	if _, _, err := Pack(dir); err == nil || !strings.Contains(err.Error(), "more than 256 MB") {
		t.Errorf("the error is: %v", err)
	}
}
