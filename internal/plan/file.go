package plan

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/value"
)

// FileVersion is the latest version of the plan file. Version 2 added shared outputs, and a plan
// that has none is still written as version 1.
const FileVersion = 2

const (
	fileMagic    = "corbel-plan"
	maxFileBytes = 4 << 30
)

// CommentMarker starts a plan that is written as Markdown.
const CommentMarker = "<!-- corbel plan -->\n"

// IsOwnFile reports whether a file that starts so is a saved plan, or its Markdown.
func IsOwnFile(start []byte) bool {
	isSavedPlan := bytes.HasPrefix(start, []byte(fileMagic+" ")) && bytes.Contains(start, []byte(" age1"))
	return isSavedPlan || bytes.HasPrefix(start, []byte(CommentMarker))
}

// File is the plans of a whole run. On disk it is one line in clear,
// "corbel-plan VERSION PUBLIC-KEY", and then gzipped JSON in an age file.
type File struct {
	Project    string    `json:"project"`
	Deployment string    `json:"deployment,omitempty"`
	Created    time.Time `json:"created"`
	Options    Options   `json:"options"`
	// Run is the id of the run that made the plan. The first release stored none.
	Run string `json:"run,omitempty"`
	// Vars are the --var values that the plan was made with.
	Vars    map[string]string `json:"vars,omitempty"`
	Entries []Entry           `json:"entries"`
}

// ID tells the file from every other.
func (f *File) ID() string { return Sum(f.Project, f.Run, f.Created.Format(time.RFC3339Nano)) }

// Options are the flags that shape a run's plans, and so also those made later.
type Options struct {
	Mode         Mode     `json:"mode"`
	Targets      []string `json:"targets,omitempty"`
	Replace      []string `json:"replace,omitempty"`
	NoRefresh    bool     `json:"no_refresh,omitempty"`
	Upgrade      bool     `json:"upgrade,omitempty"`
	RetryUnknown bool     `json:"retry_unknown,omitempty"`
	// Changed skips each stack whose digest is that of its last apply.
	Changed bool `json:"changed,omitempty"`
	// Orphans selects stacks of the ledger that are no longer configured.
	Orphans bool `json:"orphans,omitempty"`
	// ForceOrphans lets an orphan be destroyed although it may be in use.
	ForceOrphans bool `json:"force_orphans,omitempty"`
	// CreateNew lets a stack be created although it looks moved or renamed.
	CreateNew bool `json:"create_new,omitempty"`
	// NoPreview turns off previews, and the holds that come of them.
	NoPreview bool `json:"no_preview,omitempty"`
}

// Entry is one stack's part of a File.
type Entry struct {
	Address addr.Stack `json:"address"`
	ID      string     `json:"id"`
	Kind    string     `json:"kind"`
	Status  Status     `json:"status"`
	Error   string     `json:"error,omitempty"`
	// Removed and External are the stack's settings of those names. After is set for a removed
	// stack, and has the stacks whose turns came before its own.
	Removed  bool         `json:"removed,omitempty"`
	External bool         `json:"external,omitempty"`
	After    []addr.Stack `json:"after,omitempty"`
	// Warnings are those that were given while the plan was made.
	Warnings []string `json:"warnings,omitempty"`
	// Digest is zero for a stack that was not looked at.
	Digest Digest `json:"digest,omitzero"`
	// Reads is nil for a stack that was not looked at, and in a plan of the first release.
	Reads *Reads `json:"reads,omitempty"`
	// Seen holds the upstream outputs with which the digest was taken.
	Seen map[addr.Stack]value.Stored `json:"seen,omitempty"`
	Pins map[string]string           `json:"pins,omitempty"`
	// Record is the stamp that the stack's record in the ledger had.
	Record string `json:"record,omitempty"`
	// Memory sums up the engine's memory, from which a plan that is not exact was made.
	Memory string `json:"memory,omitempty"`
	// Late is true if it was made after its upstreams had been applied.
	Late bool `json:"late,omitempty"`
	// Plan is nil unless the status is Unchanged or Changes.
	Plan *Plan `json:"plan,omitempty"`
	// Previewed has the changes in the preview of a stack that is Deferred.
	Previewed []Change `json:"previewed,omitempty"`
	// Holds names the upstreams that are held along with a stack that is Held.
	Holds []string `json:"holds,omitempty"`
	// BuiltSource is what Digest.Source became when a hook ran for that preview, if one did.
	BuiltSource string `json:"built_source,omitempty"`
}

// Shown returns the changes of the entry's plan or, if it has none, of its preview.
func (e *Entry) Shown() []Change {
	if e.Plan != nil {
		return e.Plan.Changes
	}
	return e.Previewed
}

// Encode returns the file as it is stored.
func (f *File) Encode(key *secret.Key) ([]byte, error) {
	stored, version := f.withOutputsShared(), 1
	if len(stored.Outputs) > 0 {
		version = FileVersion
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(w).Encode(stored), w.Close()); err != nil {
		return nil, err
	}
	sealed, err := key.Encrypt(packed.Bytes())
	return append(fmt.Appendf(nil, "%s %d %s\n", fileMagic, version, key.Recipient()), sealed...), err
}

// DecodeFile opens a stored plan. name is what errors call it.
func DecodeFile(data []byte, name string, keys *secret.Keyring) (*File, error) {
	header, sealed, _ := bytes.Cut(data, []byte("\n"))
	words := strings.Fields(string(header[:min(len(header), 200)]))
	if len(words) < 3 || words[0] != fileMagic {
		return nil, fmt.Errorf("%s is not a corbel plan; `corbel plan --out FILE` writes one", name)
	}
	if version, err := strconv.Atoi(words[1]); err != nil || version < 1 || version > FileVersion {
		return nil, fmt.Errorf("%s has format version %q, and this corbel reads up to %d; "+
			"upgrade corbel, or plan again", name, words[1], FileVersion)
	}
	packed, err := keys.Open(sealed, name, words[2])
	if err != nil {
		return nil, err
	}
	stored := &storedFile{}
	f := &stored.File
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, maxFileBytes)).Decode(stored)
	}
	if err == nil {
		err = stored.restoreOutputs()
	}
	if err == nil {
		err = f.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); plan again", name, err)
	}
	return f, nil
}

func (f *File) check() error {
	if f.Options.Mode != Apply && f.Options.Mode != Destroy {
		return fmt.Errorf("the plan has the mode %q", f.Options.Mode)
	}
	seen := map[addr.Stack]bool{}
	for _, e := range f.Entries {
		needsPlan := e.Status == Unchanged || e.Status == Changes
		mode := f.Options.Mode
		if e.Removed {
			mode = Destroy
		}
		hasPlan := e.Plan != nil && e.Plan.Mode == mode
		if seen[e.Address] || needsPlan && !hasPlan {
			return fmt.Errorf("%s is in it twice, or with no plan", e.Address)
		}
		seen[e.Address] = true
	}
	return nil
}
