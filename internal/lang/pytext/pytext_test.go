package pytext

import (
	"math"
	"strings"
	"testing"
)

// Each wanted text is what Python 3 prints.
func TestTextsAreAsPythonWritesThem(t *testing.T) {
	quoted := func(s string, form Form) string {
		var b strings.Builder
		AddQuoted(func(piece string) { b.WriteString(piece) }, s, form)
		return b.String()
	}
	for _, c := range [][2]string{
		{Float(1), "1.0"}, {Float(1e16), "1e+16"}, {Float(0.00001), "1e-05"}, {Float(0.1), "0.1"}, {Float(math.Inf(1)), "inf"},
		{Quote("it's"), `"it's"`}, {Quote("'\"\\\n\x7fé"), `'\'"\\\n\x7fé'`},
		{quoted("é€😀", ASCII), `'\xe9\u20ac\U0001f600'`}, {quoted("é", Bytes), `'\xc3\xa9'`},
		{JSON("\"\b~\x7fé😀"), `"\"\b~\u007f\u00e9\ud83d\ude00"`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
