package textfile

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// FuzzClean requires UTF-8 of any input that is accepted, and the same text of
// each way to save one.
func FuzzClean(f *testing.F) {
	for _, seed := range []string{"a = 1\nb = \"é😀\"", "\xff\xfea\x00", "\xef\xbb\xbfa\r\n", "caf\xe9", "\xff\xfe\x00\xd8a\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if clean, err := Clean([]byte(text)); err == nil && !utf8.Valid(clean) {
			t.Errorf("%q is not UTF-8", clean)
		}
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00\ufeff\ufffe") {
			return
		}
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, windows, "\ufeff" + windows, little, big} {
			if clean, err := Clean([]byte(saved)); err != nil || !bytes.Equal(clean, []byte(text)) {
				t.Errorf("%q is read as %q, %v", saved, clean, err)
			}
		}
	})
}
