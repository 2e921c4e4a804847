package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// MaxChangesBytes is the most that Changes returns.
const MaxChangesBytes = 64 << 20

// typeRemoved marks an entry of the archive as a name that is no longer there.
const typeRemoved = tar.TypeFifo

// Changes returns what has been written and removed since, as a compressed tar
// archive for Replay, or nil if nothing has. It is for when the work in the folder is over:
// Shelf.Return goes by what it found.
func (b *Baseline) Changes() ([]byte, error) {
	found, err := b.differences()
	if err != nil {
		return nil, err
	}
	final := slices.Clone(found)
	b.final = &final
	found = slices.DeleteFunc(found, func(d difference) bool { return d.change == otherMode })
	if len(found) == 0 {
		return nil, nil
	}
	var buf cappedBuffer
	zipped, _ := gzip.NewWriterLevel(&buf, gzip.BestSpeed) // the level is valid
	w := tar.NewWriter(zipped)
	for _, d := range found {
		if err == nil && d.change != added {
			err = w.WriteHeader(&tar.Header{Typeflag: typeRemoved, Name: d.name})
		}
		if err == nil && d.change != removed {
			err = b.write(w, d.name)
		}
	}
	if err == nil {
		err = errors.Join(w.Close(), zipped.Close())
	}
	if err != nil {
		return nil, err
	}
	return buf.data, nil
}

// write adds a name to an archive, with all that is below it.
func (b *Baseline) write(w *tar.Writer, name string) error {
	t, err := openTree(b.top)
	if err != nil {
		return err
	}
	defer t.close()
	nodes, err := t.note(nil, name)
	for _, n := range nodes {
		if err == nil {
			err = writeNode(w, filepath.Join(b.top, n.name), n)
		}
	}
	return err
}

func writeNode(w *tar.Writer, path string, n node) error {
	switch {
	case n.isFolder():
		return w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: n.name})
	case n.is(unix.S_IFLNK):
		target, err := os.Readlink(path)
		return errors.Join(err, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: n.name, Linkname: target}))
	case !n.is(unix.S_IFREG):
		return nil // a socket or a pipe
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	err = w.WriteHeader(&tar.Header{Name: n.name, Mode: int64(n.mode & 0o777), Size: n.size})
	if err == nil {
		_, err = io.Copy(w, f)
	}
	return err
}

type cappedBuffer struct{ data []byte }

func (c *cappedBuffer) Write(p []byte) (int, error) {
	if len(c.data)+len(p) > MaxChangesBytes {
		return 0, fmt.Errorf("the changed files take more than %d MB when compressed", MaxChangesBytes>>20)
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

// Replay makes the Changes of one folder in a copy of its baseline, and nowhere else.
func Replay(changes []byte, top string) error {
	archive, err := gzip.NewReader(bytes.NewReader(changes))
	if err != nil {
		return err
	}
	return extract(archive, top, func(root *os.Root, header *tar.Header, content io.Reader) error {
		if header.Typeflag == typeRemoved {
			return root.RemoveAll(header.Name)
		}
		if err := unpackOne(root, header, content); err != nil || header.Typeflag != tar.TypeReg {
			return err
		}
		return root.Chmod(header.Name, header.FileInfo().Mode().Perm())
	})
}
