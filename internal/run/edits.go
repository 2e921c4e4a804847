package run

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/ledger"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// These keep the edits of one stack to a size that can be read, stored and sent.
const (
	maxEditedFiles    = 100
	maxShownFileBytes = 256 << 10
	maxShownBytes     = 1 << 20
)

// version is a stack's source at one time.
type version struct {
	files source.Snapshot
	// read returns a file's content, or nil if that is not at hand.
	read func(source.File) []byte
}

// without returns the version with the text of some files out of reach.
func (v version) without(isHidden func(source.Path) bool) version {
	return version{v.files, func(f source.File) []byte {
		if isHidden(f.Path) {
			return nil
		}
		return v.read(f)
	}}
}

func versionOnDisk(files source.Snapshot, root string) version {
	return version{files, func(f source.File) []byte {
		content, _ := os.ReadFile(f.Path.Abs(root)) // a file that cannot be read is named without its text
		return content
	}}
}

// editsOf returns how a stack differs from its last apply or, if the ledger has none, from
// the commit of --since.
func (r *Runner) editsOf(ctx context.Context, stack *prepared, record *ledger.Record) *event.Edits {
	hidden := concealedOf(ctx, stack)
	edits := r.findEdits(ctx, stack, record, hidden)
	hidden.mask(edits.Settings)
	return edits
}

func (r *Runner) findEdits(ctx context.Context, stack *prepared, record *ledger.Record, hidden concealed) *event.Edits {
	if record != nil && record.Kind == stack.node.Kind {
		applied, err := r.Ledger.Stack(ctx, record.ID)
		if err != nil {
			stack.session.Warnf("The settings of the stack's last apply cannot be read: %s", Message(err))
		} else if applied != nil {
			return r.editsSinceApply(ctx, stack, applied, hidden)
		}
	}
	if r.since != nil {
		if was := r.since.runner.Project.NodeWithID(stack.node.ID); was != nil {
			return r.editsSinceCommit(ctx, stack, was, hidden)
		}
	}

	edits := &event.Edits{Settings: r.editedSettings(stack, nil, hidden)}
	nameOnly := version{stack.Stack.Source, func(source.File) []byte { return nil }}
	edits.Files = r.editedFiles(ctx, version{}, nameOnly)
	return edits
}

// editedFilesOf returns the edits to a stack's source alone, or nil if none is known.
func (r *Runner) editedFilesOf(ctx context.Context, stack *prepared, record *ledger.Record) *event.Edits {
	edits := r.editsOf(ctx, stack, record)
	if edits.Since == "" || len(edits.Files) == 0 {
		return nil
	}
	return &event.Edits{Since: edits.Since, Files: edits.Files}
}

func (r *Runner) editsSinceApply(
	ctx context.Context, stack *prepared, applied *engine.Stack, hidden concealed,
) *event.Edits {
	files, _ := r.storedSource(stack) // these files have just been read
	now := versionOnDisk(files, stack.Stack.Root)
	was := version{applied.Source, func(f source.File) []byte {
		content, _, _ := r.Ledger.File(ctx, f.Hash) // a file that was not kept is named without its text
		return content
	}}
	return &event.Edits{
		Since:    "its last apply",
		Settings: r.editedSettings(stack, applied, hidden),
		Files:    r.editedFiles(ctx, was.without(hidden.hasFile), now.without(hidden.hasFile)),
	}
}

// settingsOf returns all that a stack's block says, less its credentials, as one object.
// If oneScope is true, the scoped blocks of the first scope stand for those of all.
func settingsOf(st *engine.Stack, oneScope bool) cty.Value {
	fields := value.Fields(st.Settings.Value)
	scopes := slices.Concat(value.Elements(fields[engine.UnscopedKey]), value.Elements(fields[engine.ScopesKey]))
	for _, key := range []string{engine.ScopesKey, engine.UnscopedKey, engine.NamedScopesKey, engine.VacantKey} {
		delete(fields, key)
	}
	if oneScope && len(scopes) > 0 {
		maps.Copy(fields, value.Fields(scopes[0]))
		delete(fields, engine.LabelKey)
	} else if len(scopes) > 0 {
		fields["for"] = cty.TupleVal(scopes)
	}
	fields = value.Fields(byLabel(cty.ObjectVal(fields)))
	if !st.Env.IsZero() {
		fields["env"] = st.Env.Value
	}
	if st.Protect {
		fields["protect"] = cty.True
	}
	hooks := map[string]cty.Value{}
	for _, hook := range st.Hooks {
		hooks[hook.Name] = cty.ObjectVal(map[string]cty.Value{
			"on": value.Strings(hook.On), "command": value.Strings(hook.Command),
		})
	}
	if len(hooks) > 0 {
		fields["hook"] = cty.ObjectVal(hooks)
	}
	for name, pin := range st.Pins {
		fields["pinned "+name] = cty.StringVal(pin)
	}
	return cty.ObjectVal(fields)
}

// byLabel puts each labelled block under its label, as `corbel explain` names it.
func byLabel(settings cty.Value) cty.Value {
	fields := value.Fields(settings)
	for name, v := range fields {
		blocks := value.Elements(v)
		if value.IsMap(v) {
			blocks = []cty.Value{v}
		}
		labelled := map[string]cty.Value{}
		for _, block := range blocks {
			inner := value.Fields(block)
			if label, ok := value.Text(inner[engine.LabelKey]); ok {
				delete(inner, engine.LabelKey)
				labelled[label] = byLabel(cty.ObjectVal(inner))
			}
		}
		if len(labelled) > 0 && len(labelled) == len(blocks) {
			fields[name] = cty.ObjectVal(labelled)
		}
	}
	return cty.ObjectVal(fields)
}

// withoutBrackets turns a path such as generate["a.tf"].content into generate.a.tf.content.
var withoutBrackets = strings.NewReplacer(`["`, ".", `"]`, "", "[", ".", "]", "")

// editedSettings compares values. A value that is not known comes with its expression,
// since that is all there is to see of an edit to it. applied may be nil.
func (r *Runner) editedSettings(stack *prepared, applied *engine.Stack, hidden concealed) []plan.Difference {
	oneScope := !stack.Stack.Setting(engine.ScopesKey).IsKnown()
	was, now := cty.NilVal, settingsOf(stack.Stack, oneScope)
	if applied != nil {
		was = source.Rebase(settingsOf(applied, oneScope), applied.Root, stack.Stack.Root)
	}
	short := slices.Concat(shortSecrets(was), shortSecrets(now))
	differences := r.maskedDiff(secret.MarkLikely(was), secret.MarkLikely(now), short)
	written := r.Project.ExplainSettings(stack.node)
	for i, d := range differences {
		if !bytes.Contains(d.After, []byte(value.Unknown)) {
			continue
		}
		path := withoutBrackets.Replace(d.Path) + "."
		for _, e := range written {
			if strings.HasPrefix(path, e.Name+".") && !hidden.mayBeIn(e) {
				differences[i].Expression = r.secrets().Scrub(e.Expression)
			}
		}
	}
	return differences
}

// editsSinceCommit compares settings as they are written, as --since itself does.
func (r *Runner) editsSinceCommit(ctx context.Context, stack *prepared, was *eval.Node, hidden concealed) *event.Edits {
	old := r.since.runner
	before, after := old.writtenSettings(was), r.writtenSettings(stack.node)
	edits := &event.Edits{Since: r.since.ref}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		for _, d := range r.maskedDiff(secret.MarkLikely(before[name]), secret.MarkLikely(after[name]), nil) {
			if d.Path != "" && d.Path[0] != '[' {
				d.Path = "." + d.Path
			}
			d.Path = name + d.Path
			edits.Settings = append(edits.Settings, d)
		}
	}

	then, err := old.resolve(ctx, was, nil, nil, eval.Offline)
	var files source.Snapshot
	if err == nil {
		files, _ = old.scanner.Scan(then.Paths) // without them, every file counts as new
	}
	committed := slices.DeleteFunc(slices.Clone(stack.Stack.Source), func(f source.File) bool {
		return r.since.ignored(f.Path)
	})
	edits.Files = r.editedFiles(ctx,
		versionOnDisk(files, old.Project.Config.Root).without(hidden.hasFile),
		versionOnDisk(committed, stack.Stack.Root).without(hidden.hasFile))
	if len(edits.Settings)+len(edits.Files) == 0 && !r.isAsAt(ctx, stack.node, old, r.since.ignored) {
		masked := json.RawMessage(value.Quote(value.Masked))
		edits.Settings = []plan.Difference{{Path: "a secret, or a file that a setting reads", Before: masked, After: masked}}
	}
	return edits
}

// writtenSettings returns a stack's settings by name. One that needs an output is given as
// the text of its expression.
func (r *Runner) writtenSettings(n *eval.Node) map[string]cty.Value {
	settings := map[string]cty.Value{}
	for _, e := range r.Project.Explain(n) {
		settings[e.Name] = source.Rebase(e.Value, r.Project.Config.Root, "/")
		if e.Expression != "" {
			settings[e.Name] = cty.StringVal("${" + e.Expression + "}")
		}
	}
	return settings
}

func (r *Runner) editedFiles(ctx context.Context, was, now version) (differences []plan.Difference) {
	var paths []source.Path
	for _, f := range slices.Concat(was.files, now.files) {
		before, _ := was.files.Find(f.Path)
		after, _ := now.files.Find(f.Path)
		if before != after {
			paths = append(paths, f.Path)
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)

	room := maxShownBytes
	for i, path := range paths {
		if i == maxEditedFiles {
			rest := fmt.Sprintf("and %d more files", len(paths)-i)
			return append(differences, plan.Difference{Path: rest, After: quoted("(edited)")})
		}
		d := r.editedFile(ctx, path, was, now, room > 0)
		room -= len(d.Before) + len(d.After)
		differences = append(differences, d)
	}
	return differences
}

func quoted(text string) json.RawMessage { return json.RawMessage(value.Quote(text)) }

// editedFile gives both texts of a file, or else both sizes.
func (r *Runner) editedFile(ctx context.Context, path source.Path, was, now version, withText bool) plan.Difference {
	var texts, sizes [2]json.RawMessage
	// Nothing tells any more whether a file that has left the source held secrets.
	_, remains := now.files.Find(path)
	withText = withText && remains
	for i, v := range []version{was, now} {
		f, exists := v.files.Find(path)
		if !exists {
			continue
		}
		sizes[i] = quoted(fmt.Sprintf("(%d bytes)", f.Size))
		if f.Executable {
			sizes[i] = quoted(fmt.Sprintf("(%d bytes, executable)", f.Size))
		}
		var content []byte
		if withText && f.Size <= maxShownFileBytes {
			content = v.read(f)
		}
		withText = content != nil && r.mayShow(ctx, path, content)
		texts[i] = quoted(r.secrets().Scrub(string(content)))
	}
	if !withText || bytes.Equal(texts[0], texts[1]) {
		texts = sizes
	}
	return plan.Difference{Path: path.Display(), Before: texts[0], After: texts[1]}
}

// mayShow reports whether a file is text that is fit for a log or a pull request.
func (r *Runner) mayShow(ctx context.Context, path source.Path, content []byte) bool {
	isText := utf8.Valid(content) && !bytes.Contains(content, []byte{0})
	if !isText || !path.FromRoot() || secret.MayBeIn(string(path), content) {
		return false
	}
	r.askGitOnce.Do(func() {
		// Outside a repository this fails, and then nothing is ignored.
		r.gitIgnores, _ = r.git().Ignored(ctx, r.Project.Config.Root)
	})
	return !r.gitIgnores(path)
}
