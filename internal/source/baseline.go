package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Baseline is how a folder's files stood at one moment. It is not safe for concurrent use.
type Baseline struct {
	top string
	// nodes starts with the folder itself. Each folder is followed by all that is in it, in order of name.
	nodes []node
	// final has the differences that Changes found, and is nil before that.
	final *[]difference
}

// node is what a Baseline notes of one name.
type node struct {
	// name is the path from the top.
	name string
	state
	// inside counts the nodes that are below a folder.
	inside int
}

// state is what the file system says of a name.
type state struct {
	// mode has the type and the permissions, as stat(2) gives them.
	mode  uint32
	inode uint64
	// changed is the time of ChangedAt. A folder is noted with one only if that time is old
	// enough that any further change to its entries will move it.
	size, changed int64
}

func (s state) is(kind uint32) bool { return s.mode&unix.S_IFMT == kind }

func (s state) isFolder() bool { return s.is(unix.S_IFDIR) }

// noted returns what may be relied on later of a state that was read after a moment.
func (s state) noted(moment time.Time) state {
	changed := time.Unix(0, s.changed)
	if s.isFolder() && moment.Sub(changed) <= Tick(changed) {
		s.changed = 0
	}
	return s
}

// tree is an open folder. Each job looks at every name in its checkout, and most of the cost of
// that would be in following the long path that leads to the checkout.
type tree struct {
	top    string
	fd     int
	opened time.Time
}

func openTree(top string) (*tree, error) {
	t := &tree{top: top, opened: time.Now()}
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		t.fd, err = unix.Open(top, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: top, Err: err}
	}
	return t, nil
}

func (t *tree) close() { _ = unix.Close(t.fd) } // nothing was written

// stat does not follow a link.
func (t *tree) stat(name string) (state, error) {
	var s unix.Stat_t
	err := unix.Fstatat(t.fd, name, &s, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.EINTR) {
		return t.stat(name)
	}
	if err != nil {
		return state{}, &fs.PathError{Op: "lstat", Path: filepath.Join(t.top, name), Err: err}
	}
	mode := uint32(s.Mode) //nolint:unconvert // it is narrower on macOS
	return state{mode: mode, inode: s.Ino, size: s.Size, changed: s.Ctim.Nano()}, nil
}

// list returns the paths of a folder's entries, in no order.
func (t *tree) list(name string) ([]string, error) {
	folder, err := os.Open(filepath.Join(t.top, name))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	if name != "." {
		for i := range names {
			names[i] = name + "/" + names[i]
		}
	}
	return names, err
}

// note appends the node of a name, and those of all that is below it.
func (t *tree) note(nodes []node, name string) ([]node, error) {
	now, err := t.stat(name)
	if err != nil {
		return nil, err
	}
	own := len(nodes)
	nodes = append(nodes, node{name: name, state: now.noted(t.opened)})
	if !now.isFolder() {
		return nodes, nil
	}
	entries, err := t.list(name)
	if err != nil {
		return nil, err
	}
	slices.Sort(entries)
	for _, entry := range entries {
		nodes, err = t.note(nodes, entry)
		if err != nil {
			return nil, err
		}
	}
	nodes[own].inside = len(nodes) - own - 1
	return nodes, nil
}

// NewBaseline notes what is below top, reading no file.
func NewBaseline(top string) (*Baseline, error) {
	t, err := openTree(top)
	if err != nil {
		return nil, err
	}
	defer t.close()
	nodes, err := t.note(nil, ".")
	return &Baseline{top: top, nodes: nodes}, err
}

// change is the way in which a name differs from the baseline.
type change int

const (
	added change = iota
	removed
	// replaced is a file that was touched, or a name that is now another kind of thing.
	replaced
	// otherMode is a folder with other permissions.
	otherMode
)

// difference is one name that is not as it was. Unless the change is otherMode, it stands for
// all that is below the name too.
type difference struct {
	name   string
	change change
}

// differences returns how the folder differs from the baseline. It looks at every noted name, but
// lists only the folders whose entries may have changed, and does not go into those that are new.
func (b *Baseline) differences() (found []difference, _ error) {
	t, err := openTree(b.top)
	if err != nil {
		return nil, err
	}
	defer t.close()
	for i := 0; i < len(b.nodes); i++ {
		was := &b.nodes[i]
		now, err := t.stat(was.name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			found = append(found, difference{was.name, removed})
			i += was.inside
		case err != nil:
			return nil, err
		case now == was.state:
		case !now.isFolder() || !was.isFolder():
			found = append(found, difference{was.name, replaced})
			i += was.inside
		default:
			inFolder, err := t.compareFolder(b.nodes[i:i+1+was.inside], now)
			if err != nil {
				return nil, err
			}
			found = append(found, inFolder...)
		}
	}
	return found, nil
}

// compareFolder returns a change to a folder's mode, and its new entries. The nodes are the folder
// and all that was in it. If it finds nothing, it notes the folder afresh, to spare the next listing.
func (t *tree) compareFolder(nodes []node, now state) (found []difference, _ error) {
	folder := &nodes[0]
	entries, err := t.list(folder.name)
	if err != nil {
		return nil, err
	}
	if now.mode != folder.mode {
		found = append(found, difference{folder.name, otherMode})
	}
	known := make(map[string]bool, len(entries))
	for i := 1; i < len(nodes); i += 1 + nodes[i].inside {
		known[nodes[i].name] = true
	}
	entries = slices.DeleteFunc(entries, func(entry string) bool { return known[entry] })
	slices.Sort(entries)
	for _, entry := range entries {
		found = append(found, difference{entry, added})
	}
	if len(found) == 0 {
		folder.state = now.noted(t.opened)
	}
	return found, nil
}
