package proc

import (
	"cmp"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/textfile"
)

const (
	pollEvery = 15 * time.Millisecond
	tailLines = 10
	// maxTailLine leaves long lines out of errors; shortening one could cut a
	// secret in two, and the halves would not be scrubbed.
	maxTailLine = 2000
	// burstBytes keeps one busy stream from starving the other.
	burstBytes = 1 << 20
	// freeEvery is how much that has been read may take up disk.
	freeEvery = 8 << 20
	// minReserve lets a child say that the disk is full.
	minReserve = 64 << 10
)

// stream follows one unlinked file that the child appends to.
type stream struct {
	file        *os.File
	to          io.Writer
	read, freed int64
	// reserve is how much disk is kept set aside past what has been read, and
	// reserved the offset that this has reached.
	reserve, reserved int64
	recent            []string
	err               error
}

type streams struct {
	stdout, stderr stream
	stdin          *os.File
	buf            []byte
}

func spool(dir string, content []byte) (*os.File, error) {
	named, err := os.CreateTemp(dir, "corbel-spool-*")
	if err != nil {
		return nil, err
	}
	defer named.Close()
	f, err := os.OpenFile(named.Name(), os.O_RDWR|os.O_APPEND, 0)
	err = errors.Join(err, os.Remove(named.Name()))
	if err == nil && len(content) > 0 {
		_, err = named.Write(content)
	}
	return f, err
}

func (r *Runner) openStreams(cmd *exec.Cmd, c Command) (*streams, error) {
	s := &streams{buf: make([]byte, 32<<10)}
	var errs [3]error
	s.stdout.file, errs[0] = spool(r.SpoolDir, nil)
	s.stderr.file, errs[1] = spool(r.SpoolDir, nil)
	if c.Stdin != nil {
		s.stdin, errs[2] = spool(r.SpoolDir, c.Stdin)
		cmd.Stdin = s.stdin
	}
	s.stdout.reserve = max(c.Reserve, minReserve)
	s.stderr.reserve = minReserve
	err := cmp.Or(errs[:]...)
	if err == nil {
		err = cmp.Or(s.stdout.setAside(), s.stderr.setAside())
	}
	if err != nil {
		s.close()
		return nil, err
	}
	cmd.Stdout = s.stdout.file
	cmd.Stderr = s.stderr.file
	keep := cmp.Or(c.TailLines, tailLines)
	s.stdout.to = c.Capture
	if c.Capture == nil {
		s.stdout.to = &secret.Lines{Emit: s.stdout.remember(c.Stdout, keep), Secrets: r.Secrets, Max: c.MaxLine}
	}
	s.stderr.to = &secret.Lines{Emit: s.stderr.remember(c.Stderr, keep), Secrets: r.Secrets}
	return s, nil
}

func (s *stream) remember(emit func(string), keep int) func(string) {
	return func(line string) {
		if len(line) <= maxTailLine && strings.TrimSpace(line) != "" {
			s.recent = append(s.recent[max(0, len(s.recent)-keep+1):], line)
		}
		if emit != nil {
			emit(line)
		}
	}
}

// follow passes on output until done closes, and then what there was at that
// moment: a daemon that the child started may go on writing for ever.
func (s *streams) follow(done <-chan struct{}) error {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return errors.Join(s.stdout.finish(s.buf), s.stderr.finish(s.buf))
		default:
		}
		if s.stdout.copy(s.buf, burstBytes)+s.stderr.copy(s.buf, burstBytes) == 0 {
			select {
			case <-done:
			case <-tick.C:
			}
		}
	}
}

func (s *stream) copy(buf []byte, limit int64) (copied int64) {
	for copied < limit {
		n, _ := s.file.ReadAt(buf, s.read) // the end of the file is the only error to expect
		if n == 0 {
			break
		}
		s.read += int64(n)
		copied += int64(n)
		if s.err == nil {
			_, s.err = s.to.Write(buf[:n])
		}
	}
	if copied > 0 {
		_ = s.setAside() // on a full disk, what was set aside before has to do
	}
	if s.read-s.freed >= freeEvery {
		freeDisk(s.file, s.read)
		s.freed = s.read
	}
	return copied
}

func (s *stream) setAside() error {
	if s.read+s.reserve <= s.reserved {
		return nil
	}
	from := max(s.read, s.reserved)
	to := s.read + s.reserve + minReserve
	err := textfile.Reserve(s.file, from, to-from)
	if err == nil {
		s.reserved = to
	}
	return err
}

func (s *stream) finish(buf []byte) error {
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	s.copy(buf, info.Size()-s.read)
	if lines, ok := s.to.(*secret.Lines); ok {
		return errors.Join(s.err, lines.Close())
	}
	return s.err
}

func (s *streams) tail() []string {
	if len(s.stderr.recent) > 0 {
		return s.stderr.recent
	}
	return s.stdout.recent
}

func (s *streams) close() {
	for _, f := range []*os.File{s.stdout.file, s.stderr.file, s.stdin} {
		if f != nil {
			f.Close()
		}
	}
}
