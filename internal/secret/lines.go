package secret

import (
	"bytes"
	"unicode/utf8"
)

// DefaultMaxLine is the length past which a line is passed on in pieces.
const DefaultMaxLine = 64 << 10

// Lines is an io.WriteCloser that gathers a stream into lines, so that a secret
// split across writes is whole when it is scrubbed. It does not scrub; whatever
// shows or stores a line does.
type Lines struct {
	// Emit gets each line, without its line end.
	Emit func(line string)
	// Secrets, if set, keeps the cuts in an overlong line out of secrets.
	Secrets *Scrubber
	// Max bounds the memory for one line. Zero means DefaultMaxLine.
	Max int

	pending []byte
}

func (l *Lines) Write(p []byte) (int, error) {
	limit := l.Max
	if limit == 0 {
		limit = DefaultMaxLine
	}
	for piece := range bytes.Lines(p) {
		l.pending = append(l.pending, piece...)
		if piece[len(piece)-1] == '\n' {
			l.flush()
		} else if len(l.pending) > limit {
			l.cut()
		}
	}
	return len(p), nil
}

func (l *Lines) cut() {
	text := string(l.pending)
	at := len(text) - 1
	if l.Secrets != nil {
		at = l.Secrets.SafeCut(text)
	}
	for back := 0; back < utf8.UTFMax && at > 0 && at < len(text) && !utf8.RuneStart(text[at]); back++ {
		at--
	}
	if at > 0 {
		l.Emit(text[:at])
		l.pending = append(l.pending[:0], text[at:]...)
	}
}

func (l *Lines) flush() {
	l.Emit(string(bytes.TrimRight(l.pending, "\r\n")))
	l.pending = l.pending[:0]
}

// Close passes on a last line that has no line end.
func (l *Lines) Close() error {
	if len(l.pending) > 0 {
		l.flush()
	}
	return nil
}
