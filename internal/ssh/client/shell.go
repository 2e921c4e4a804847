package client

import (
	"bytes"
	"crypto/rand"
	"io"
	"strings"
	"sync"
)

// Quote joins words into a command line on which a POSIX shell sees just those words.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// listener is a shell loop that announces itself on both outputs and then runs
// the script that is addressed to it.
//
// Its text is all that a login shell, sudo or ps ever sees, and is the same to
// sh, csh and fish. Scripts, with their secrets, travel on its input, which
// `read` takes a byte at a time, so that the rest is left for the command. It
// drops a line that a lost connection cut short, and lines that are not its
// own, such as a password that nobody read.
type listener string

func newListener() listener { return listener("_corbel" + rand.Text()[:16]) }

func (l listener) script() string {
	return `corbel_n=` + string(l) + `; ` + announce + `; while read -r corbel_l; do case $corbel_l in ` +
		`$corbel_n*) corbel_then=exit; eval "${corbel_l#$corbel_n}"; $corbel_then;; esac; done`
}

const (
	announce = `printf %s: ${corbel_n}E >&2; printf %s:%s: ${corbel_n}O $$`
	// stay, in a script, has the listener wait for another.
	stay = `corbel_then=:`
	// stayed is added to the status in an end mark if the listener stays.
	stayed = 512
)

// command is the listener as a command line for any shell.
func (l listener) command() string { return "exec /bin/sh -c " + Quote(l.script()) }

// line addresses a script to the listener. A new shell's IFS ends in a newline.
func (l listener) line(script string) string {
	return string(l) + " eval " + strings.ReplaceAll(Quote(script), "\n", `'"${IFS#??}"'`) + "\n"
}

// cut looks in text for the listener's announcement on stderr ('E') or on
// stdout ('O', which has its process id).
func (l listener) cut(text []byte, output byte) (before []byte, pid string, after []byte, found bool) {
	before, after, found = bytes.Cut(text, []byte(string(l)+string(output)+":"))
	if !found || output == 'E' {
		return before, "", after, found
	}
	digits, after, found := bytes.Cut(after, []byte(":"))
	return before, string(digits), after, found
}

// stream is a session's output, as chunks, so that it can be waited for along
// with other things.
type stream struct {
	// chunks is closed at the end, and is nil once that has been seen.
	chunks chan []byte
	// seen is what was taken from chunks and is not yet dealt with.
	seen []byte
}

var readBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func newStream(r io.Reader, stop <-chan struct{}) *stream {
	chunks := make(chan []byte)
	go func() {
		defer close(chunks)
		buffer := readBuffers.Get().(*[32 << 10]byte)
		defer readBuffers.Put(buffer)
		for {
			n, err := r.Read(buffer[:])
			if n > 0 {
				select {
				case chunks <- bytes.Clone(buffer[:n]):
				case <-stop:
					return
				}
			}
			if err != nil {
				return
			}
		}
	}()
	return &stream{chunks: chunks}
}

// keep adds the result of a receive from chunks to what was seen, of which it
// keeps only the end: this is chatter before a command starts.
func (s *stream) keep(chunk []byte, open bool) {
	if !open {
		s.chunks = nil
	}
	s.seen = append(s.seen[max(0, len(s.seen)-tailSize):], chunk...)
}

// endFilter passes a command's output on, less the mark that follows it:
// TOKEN, three digits of exit status.
type endFilter struct {
	token  []byte
	out    io.Writer
	held   []byte
	status int
	ended  bool
	err    error
}

func (f *endFilter) write(chunk []byte) {
	if len(f.held) > 0 {
		chunk, f.held = append(f.held, chunk...), nil
	}
	if f.ended {
		f.pass(chunk)
		return
	}
	at := bytes.Index(chunk, f.token)
	if end := at + len(f.token) + 3; at >= 0 && end <= len(chunk) {
		for _, digit := range chunk[end-3 : end] {
			f.status = f.status*10 + int(digit-'0')
		}
		f.ended = true
		f.pass(chunk[:at])
		f.pass(chunk[end:])
		return
	}
	if at < 0 {
		for at = max(0, len(chunk)-len(f.token)); !bytes.HasPrefix(f.token, chunk[at:]); {
			at++
		}
	}
	f.pass(chunk[:at])
	f.held = bytes.Clone(chunk[at:])
}

func (f *endFilter) pass(data []byte) {
	if len(data) > 0 && f.out != nil && f.err == nil {
		_, f.err = f.out.Write(data)
	}
}
