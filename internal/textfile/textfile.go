// Package textfile reads text as people save it, and writes files atomically.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is wrapped by the error for a file over its limit.
var ErrTooLarge = errors.New("too large")

// Read returns a file's text as Clean does, refusing more than limit bytes
// without reading them.
func Read(path string, limit int64) ([]byte, error) {
	data, err := ReadRaw(path, limit)
	if err != nil {
		return nil, err
	}
	data, err = Clean(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// ReadRaw returns a file's bytes unchanged, refusing more than limit of them.
func ReadRaw(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	var buf bytes.Buffer
	if info.Size() <= limit {
		buf.Grow(int(info.Size()) + bytes.MinRead)
		if _, err := buf.ReadFrom(io.LimitReader(f, limit+1)); err != nil {
			return nil, err
		}
	}
	if info.Size() > limit || int64(buf.Len()) > limit {
		return nil, fmt.Errorf("%s is %w: the limit is %d MB", path, ErrTooLarge, limit>>20)
	}
	return buf.Bytes(), nil
}

// Clean returns UTF-8 with LF line ends and no byte order mark. It takes UTF-8,
// and UTF-16 that starts with its mark. Anything else is an error that names the line.
func Clean(data []byte) ([]byte, error) {
	// With no UTF-16 mark the bytes pass unchanged. A UTF-8 decoder would hide the invalid ones.
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("decoding the text: %w; save the file as UTF-8", err)
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		if bytes.IndexByte(text, '\n') < 0 {
			text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
		}
	}
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	offset := 0
	for line := range bytes.Lines(text) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", lineAt(offset))
		}
		offset += len(line)
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, fmt.Errorf("line %d has a NUL byte, so it is not UTF-8 text; save the file as UTF-8", lineAt(at))
	}
	return text, nil
}

// WriteAtomic replaces a file so that a reader, or a crash, sees the old content
// or the new and never a part. It follows a symbolic link at path, and writes
// straight to what is not a regular file, such as /dev/stdout.
func WriteAtomic(path string, data []byte, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, mode)
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	f, err := os.CreateTemp(filepath.Dir(path), TempPrefix+"*")
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	err = errors.Join(err, f.Chmod(mode), f.Sync(), f.Close())
	if err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return os.Rename(f.Name(), path)
}

// TempPrefix starts the name of a file that WriteAtomic has not finished.
const TempPrefix = ".corbel-tmp-"
