package textfile

import (
	"strings"
	"testing"
)

func TestClean(t *testing.T) {
	for name, text := range map[string]string{
		"CRLF and BOM":     "\xef\xbb\xbfa\r\né\r\n",
		"CR":               "a\ré\r",
		"UTF-16LE":         "\xff\xfea\x00\r\x00\n\x00\xe9\x00\n\x00",
		"UTF-16BE, no BOM": "\x00a\x00\n\x00\xe9\x00\n",
	} {
		if got, err := Clean([]byte(text)); err != nil || string(got) != "a\né\n" {
			t.Errorf("%s reads as %q, %v", name, got, err)
		}
	}
	if _, err := Clean([]byte("a\n\xe9\n")); err == nil || !strings.Contains(err.Error(), "line 2") {
		t.Errorf("Latin-1 gives %v", err)
	}
}
