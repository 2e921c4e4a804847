package source

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// MaxArchiveBytes is the most that a checkout may hold to be packed.
const MaxArchiveBytes = 256 << 20

// Pack returns a checkout, less git's own files, as a tar archive. It leaves out,
// and names, the links that lead outside it or to nothing.
func Pack(top string) (archive []byte, leftOut []string, err error) {
	top, err = filepath.EvalSymlinks(top)
	if err != nil {
		return nil, nil, err
	}
	headers, leftOut, err := headersOf(top)
	if err != nil {
		return nil, nil, err
	}
	size, err := sizeOfArchive(headers)
	if err != nil {
		return nil, nil, err
	}
	// A buffer that had to grow would take three times the memory.
	buf := bytes.NewBuffer(make([]byte, 0, size))
	w, scratch := tar.NewWriter(buf), make([]byte, 64<<10)
	for _, header := range headers {
		err := w.WriteHeader(header)
		if err == nil && header.Typeflag == tar.TypeReg {
			err = copyFile(w, filepath.Join(top, header.Name), scratch)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	err = w.Close()
	return buf.Bytes(), leftOut, err
}

// headersOf lists what Pack takes from a folder, and the links that it leaves out.
func headersOf(top string) (headers []*tar.Header, leftOut []string, _ error) {
	err := fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Name() == ".git":
		case entry.IsDir():
			headers = append(headers, &tar.Header{Typeflag: tar.TypeDir, Name: name})
		case entry.Type()&fs.ModeSymlink != 0:
			path := filepath.Join(top, name)
			target, err := os.Readlink(path)
			real, dangles := filepath.EvalSymlinks(path)
			if err != nil || dangles != nil || filepath.IsAbs(target) || !Fence(top).holds(real) {
				leftOut = append(leftOut, name)
				return err
			}
			headers = append(headers, &tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target})
		default:
			info, err := entry.Info()
			if err != nil {
				return err
			}
			mode := int64(info.Mode().Perm())
			headers = append(headers, &tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: info.Size()})
		}
		return nil
	})
	return headers, leftOut, err
}

// sizeOfArchive returns enough room for nearly any archive with these headers. It refuses files that
// are too large together, before any of them is read.
func sizeOfArchive(headers []*tar.Header) (int64, error) {
	// A long or accented name takes two more blocks, and so does the archive's end.
	const block = 512
	var size int64
	for _, header := range headers {
		if size+header.Size > MaxArchiveBytes {
			return 0, fmt.Errorf("the repository's files take more than %d MB, which is the limit; "+
				"deploy from a smaller repository", MaxArchiveBytes>>20)
		}
		size += block + (header.Size+block-1)/block*block
	}
	return size + 2*block*int64(len(headers)+1), nil
}

func copyFile(w io.Writer, path string, scratch []byte) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// A bare file would copy itself, through a new buffer each time.
	_, err = io.CopyBuffer(w, struct{ io.Reader }{f}, scratch)
	return err
}

// Unpack writes what Pack returned into a new folder, and nowhere else.
func Unpack(archive io.Reader, top string) error {
	if err := os.Mkdir(top, 0o755); err != nil {
		return err
	}
	return extract(archive, top, unpackOne)
}

func extract(archive io.Reader, top string, one func(*os.Root, *tar.Header, io.Reader) error) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = one(root, header, r)
		}
		if err != nil {
			return fmt.Errorf("unpacking the repository: %w", err)
		}
	}
}

func unpackOne(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(header.Name, 0o755)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	}
	mode := os.FileMode(0o644)
	if header.Mode&0o100 != 0 {
		mode = 0o755
	}
	f, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
