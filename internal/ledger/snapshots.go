package ledger

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/source"
)

// MaxSnapshotFileBytes is the size of the largest file that a snapshot keeps. A
// larger one is in the digest, but is not restored.
const MaxSnapshotFileBytes = 64 << 20

// Keeps reports whether a snapshot has a file's content.
func Keeps(f source.File) bool { return f.Size <= MaxSnapshotFileBytes && f.Path.FromRoot() }

// Reader returns the content of a file in a snapshot, or nil if it cannot be read.
type Reader func(source.File) []byte

// Content returns what one of a stack's files holds now, or nil.
func Content(st *engine.Stack, f source.File) []byte {
	content, _ := os.ReadFile(st.Abs(f.Path))
	return content
}

// File returns the content that has a hash, if a snapshot keeps it.
func (l *Ledger) File(ctx context.Context, hash string) (content []byte, kept bool, err error) {
	name := l.box.name(hash)
	sealed, err := l.blob(ctx, `SELECT data FROM corbel_files WHERE scope = $1 AND name = $2`, l.scope, name)
	if err != nil || sealed == nil {
		return nil, false, err
	}
	content, err = l.box.open("file/"+name, sealed)
	return content, true, l.fail(err)
}

// Files is the part of a ledger that Restore reads.
type Files interface {
	File(ctx context.Context, hash string) (content []byte, kept bool, err error)
}

// putFiles makes a stack's source the files that its id keeps. Each content is
// stored once, and dropped when no stack has it any more.
func (l *Ledger) putFiles(ctx context.Context, tx *sql.Tx, id string, files source.Snapshot, content Reader) error {
	if err := l.backend.exclusive(ctx, tx); err != nil {
		return err
	}
	had, err := l.fileNames(ctx, tx, id)
	if err != nil {
		return err
	}
	has := map[string]bool{}
	for _, f := range files {
		name := l.box.name(f.Hash)
		if has[name] || !Keeps(f) {
			continue
		}
		has[name] = true
		if !had[name] {
			if err := l.putFile(ctx, tx, id, name, f, content); err != nil {
				return err
			}
		}
	}
	for name := range had {
		if has[name] {
			continue
		}
		if err := l.dropFile(ctx, tx, id, name); err != nil {
			return err
		}
	}
	return nil
}

// dropFile takes a file out of a stack's snapshot, and out of the ledger if no other has it.
func (l *Ledger) dropFile(ctx context.Context, tx *sql.Tx, id, name string) error {
	const unlink = `DELETE FROM corbel_stack_files WHERE scope = $1 AND id = $2 AND name = $3`
	if _, err := tx.ExecContext(ctx, unlink, l.scope, id, name); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM corbel_files WHERE scope = $1 AND name = $2
		AND NOT EXISTS (SELECT 1 FROM corbel_stack_files WHERE scope = $1 AND name = $2)`, l.scope, name)
	return err
}

func (l *Ledger) fileNames(ctx context.Context, tx *sql.Tx, id string) (map[string]bool, error) {
	rows, err := tx.QueryContext(ctx, `SELECT name FROM corbel_stack_files WHERE scope = $1 AND id = $2`, l.scope, id)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names := map[string]bool{}
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return nil, err
		}
		names[name] = true
	}
	return names, rows.Err()
}

// putFile passes over a file that has changed since it was listed: another stack
// may be writing it, and that is no reason to lose the record of this apply.
func (l *Ledger) putFile(ctx context.Context, tx *sql.Tx, id, name string, f source.File, read Reader) error {
	var stored bool
	const isStored = `SELECT count(*) > 0 FROM corbel_files WHERE scope = $1 AND name = $2`
	if err := tx.QueryRowContext(ctx, isStored, l.scope, name).Scan(&stored); err != nil {
		return err
	}
	if !stored {
		content := read(f)
		if source.Hash(content) != f.Hash {
			return nil
		}
		sealed := l.box.seal("file/"+name, content)
		_, err := tx.ExecContext(ctx, `INSERT INTO corbel_files VALUES ($1, $2, $3)`, l.scope, name, sealed)
		if err != nil {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO corbel_stack_files VALUES ($1, $2, $3)`, l.scope, id, name)
	return err
}

// Restore writes a snapshot below dir, and returns the root of the copy, which
// has the given name, and the files that the ledger does not have.
func Restore(
	ctx context.Context, from Files, files source.Snapshot, dir, rootName string,
) (root string, missing []source.Path, err error) {
	above := 0
	for _, f := range files {
		above = max(above, strings.Count(string(f.Path), "../"))
	}
	root = filepath.Join(dir, strings.Repeat("up/", above), rootName)
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", nil, err
	}
	for _, f := range files {
		if !f.Path.FromRoot() {
			continue
		}
		content, kept, err := from.File(ctx, f.Hash)
		if err != nil {
			return "", nil, err
		} else if !kept {
			missing = append(missing, f.Path)
			continue
		}
		mode := os.FileMode(0o600)
		if f.Executable {
			mode = 0o700
		}
		path := f.Path.Abs(root)
		err = os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil {
			err = os.WriteFile(path, content, mode)
		}
		if err != nil {
			return "", nil, fmt.Errorf("restoring the snapshot: %w", err)
		}
	}
	return root, missing, nil
}
