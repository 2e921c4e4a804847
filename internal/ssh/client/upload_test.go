package client_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
)

func file(name, content string) client.File {
	sum := sha256.Sum256([]byte(content))
	return client.File{Name: name, Sum: hex.EncodeToString(sum[:]), NewMode: 0o640,
		Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }}
}

func fileUpload(dest, content string) client.Upload {
	return client.Upload{Dest: dest, Files: []client.File{file("", content)}}
}

func fetch(t *testing.T, c *client.Client, path string, b *client.Become) string {
	t.Helper()
	var got bytes.Buffer
	if err := c.Fetch(t.Context(), path, b, func() (io.Writer, error) { got.Reset(); return &got, nil }); err != nil {
		t.Fatal(err)
	}
	return got.String()
}

func upload(t *testing.T, c *client.Client, u client.Upload, wantChange bool) {
	t.Helper()
	if changed, err := c.Upload(t.Context(), u); err != nil || changed != wantChange {
		t.Fatalf("upload to %q: changed %v, %v", u.Dest, changed, err)
	}
}

func wantFile(t *testing.T, path, content string, mode os.FileMode) {
	t.Helper()
	if info, err := os.Stat(path); err != nil || info.Mode() != mode || read(path) != content {
		t.Errorf("%q: %v, %v, %.40q", path, info, err, read(path))
	}
}

func TestUploads(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		for name, options := range map[string]func(t *testing.T) sshtest.Options{
			"sftp": func(*testing.T) sshtest.Options { return sshtest.Options{} },
			"busybox": func(t *testing.T) sshtest.Options {
				return sshtest.Options{NoSFTP: true, Path: busyboxPath(t, "sha256sum")}
			},
			"busybox, no checksum": func(t *testing.T) sshtest.Options { return sshtest.Options{NoSFTP: true, Path: busyboxPath(t)} },
		} {
			t.Run(name, func(t *testing.T) {
				s := sshtest.Start(t, options(t))
				c, home := newClient(t, s.Host(transport)), s.Dir+"/home"
				odd := "-rf $(x) 'q' \"d\" *\nline"
				u := client.Upload{Dest: "~/new/" + odd, Files: []client.File{{Folder: true}, file(odd, "one"), {Name: "empty", Folder: true}, {Name: "d", Folder: true}, file("d/zero", ""),
					file("d/small", "-%s\\n\x00"+noise(9000)), file("d/large", noise(90000))}}
				upload(t, c, u, true)
				upload(t, c, u, false)
				root := home + "/new/" + odd
				wantFile(t, root+"/"+odd, "one", 0o640)
				wantFile(t, root+"/d/zero", "", 0o640)
				wantFile(t, root+"/d/small", "-%s\\n\x00"+noise(9000), 0o640)
				wantFile(t, root+"/d/large", noise(90000), 0o640)
				if entries, _ := os.ReadDir(root); len(entries) != 3 {
					t.Errorf("the folder holds %v", entries)
				}
				if got := fetch(t, c, root+"/"+odd, nil); got != "one" {
					t.Errorf("fetched %q", got)
				}

				path := write(t, home+"/file", "old", 0o750)
				reader, _ := os.Open(path)
				defer reader.Close()
				u = fileUpload(path, "new")
				upload(t, c, u, true)
				wantFile(t, path, "new", 0o750)
				if old, _ := io.ReadAll(reader); string(old) != "old" {
					t.Errorf("a reader of the old file saw %q", old)
				}
				u.Mode = new(uint32(0o4711))
				upload(t, c, u, true)
				upload(t, c, u, false)
				wantFile(t, path, "new", 0o711|os.ModeSetuid)

				_, err := c.Upload(t.Context(), fileUpload(home, "x"))
				wantError(t, err, nil, "is a folder")
				u = fileUpload(path, "summed")
				u.Files[0].Open = file("", "edited since").Open
				_, err = c.Upload(t.Context(), u)
				wantError(t, err, nil, "changed")
				if entries, _ := os.ReadDir(home); read(path) != "new" || len(entries) != 2 {
					t.Errorf("a failed upload left %q and %v", read(path), entries)
				}
				wantError(t, c.Fetch(t.Context(), home+"/none", nil, func() (io.Writer, error) { return io.Discard, nil }), nil, "No such file")
			})
		}
	})
}

func TestUploadUsesSFTP(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		// Without cat, the shell cannot take the file.
		path := busyboxPath(t)
		os.Remove(path + "/cat")
		s := sshtest.Start(t, sshtest.Options{Path: path})
		upload(t, newClient(t, s.Host(transport)), fileUpload("~/f", noise(1<<20)), true)
		wantFile(t, s.Dir+"/home/f", noise(1<<20), 0o640)
	})
}

func TestUploadSurvivesACut(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		s := sshtest.Start(t, sshtest.Options{})
		proxy := sshtest.NewProxy(t, s)
		h := s.Host(transport)
		h.Port, h.Retries = proxy.Port, 3
		proxy.CutAfter.Store(1 << 20)
		upload(t, newClient(t, h), fileUpload("~/big", noise(3<<20)), true)
		wantFile(t, s.Dir+"/home/big", noise(3<<20), 0o640)
		if entries, _ := os.ReadDir(s.Dir + "/home"); len(entries) != 1 || proxy.Accepted.Load() != 2 {
			t.Errorf("%d connections left %v", proxy.Accepted.Load(), entries)
		}
	})
}
