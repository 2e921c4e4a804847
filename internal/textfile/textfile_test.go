package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestClean(t *testing.T) {
	for name, text := range map[string]string{
		"CRLF and BOM": "\xef\xbb\xbfa\r\né\r\n",
		"CR":           "a\ré\r",
		"UTF-16LE":     "\xff\xfea\x00\r\x00\n\x00\xe9\x00\n\x00",
		"UTF-16BE":     "\xfe\xff\x00a\x00\n\x00\xe9\x00\n",
	} {
		if got, err := Clean([]byte(text)); err != nil || string(got) != "a\né\n" {
			t.Errorf("%s reads as %q, %v", name, got, err)
		}
	}
	for _, text := range []string{"", "a", "ab", "a \ufffd that is meant"} {
		if got, err := Clean([]byte(text)); err != nil || string(got) != text {
			t.Errorf("%q reads as %q, %v", text, got, err)
		}
	}
}

func TestOtherEncodingsAreRefusedWithFileLineAndRemedy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "saved.txt")
	for name, c := range map[string]struct{ text, want string }{
		"Latin-1":                      {"a\n\xe9\n", "line 2 is not UTF-8"},
		"Latin-1 after a UTF-8 mark":   {"\xef\xbb\xbfa\r\n\xe9\r\n", "line 2 is not UTF-8"},
		"UTF-16 with no mark":          {"\x00a\x00\n\x00\xe9\x00\n", "line 2 is not UTF-8"},
		"ASCII as UTF-16 with no mark": {"a\x00\n\x00", "line 1 has a NUL byte"},
		"UTF-32":                       {"\xff\xfe\x00\x00a\x00\x00\x00", "line 1 has a NUL byte"},
	} {
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := Read(path, 1<<20)
		if err == nil {
			t.Errorf("%s reads as %q", name, got)
			continue
		}
		if !strings.HasPrefix(err.Error(), path+": "+c.want) || !strings.HasSuffix(err.Error(), "save the file as UTF-8") {
			t.Errorf("%s gives %q, want %q", name, err, c.want)
		}
	}
}
