package run

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/textfile"
	"github.com/corbel-iac/corbel/internal/value"
)

const (
	// clockSlack allows for file systems whose times are coarse.
	clockSlack = 2 * time.Second
	// clockTick is how far the clock that gives files their times may lag behind the real one.
	clockTick = 10 * time.Millisecond
	// These bound the search for the files that a stack names.
	maxSearchedFiles     = 500
	maxSearchedFileBytes = 256 << 10
)

// writers knows when each stack of a run was at work. It is safe for concurrent use.
type writers struct {
	mu  sync.Mutex
	all []*writer
}

// writer is one stack during one piece of work.
type writer struct {
	stack *prepared
	// ended is zero while the work goes on.
	began, ended time.Time
	// commandWords are the parts of the stack's settings, plan and scripts that could be paths.
	// allWords adds those of its other source, such as a provisioner's command.
	commandWords, allWords func() []string
}

func (ws *writers) begin(stack *prepared, p *plan.Plan) (done func()) {
	// The turn goes on to change its stack, so a search from another turn gets a copy.
	st := *stack.Stack
	result := *stack.Result
	result.Stack = &st
	w := &writer{stack: &prepared{Result: &result}, began: time.Now()}
	var changes []plan.Change
	if p != nil {
		changes = p.Changes
	}
	scripts := slices.Concat(stack.HookScripts, stack.Scripts)
	w.commandWords = sync.OnceValue(func() []string { return wordsOf(w.stack, changes, scripts) })
	w.allWords = sync.OnceValue(func() []string {
		return wordsOf(w.stack, changes, slices.Concat(scripts, withoutProse(st.Source)))
	})
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = append(ws.all, w)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		w.ended = time.Now()
	}
}

// at returns those that were at work at some time.
func (ws *writers) at(t time.Time) (found []*writer) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		if t.After(w.began.Add(-clockSlack)) && (w.ended.IsZero() || t.Before(w.ended.Add(clockSlack))) {
			found = append(found, w)
		}
	}
	return found
}

// names reports whether a stack names a file, or a folder that holds it, other than to run it.
func (w *writer) names(file source.Path) bool {
	if slices.Contains(w.stack.Scripts, file) || slices.Contains(w.stack.HookPrograms, file) {
		return false
	}
	st := w.stack.Stack
	home, words := st.DirOf(), w.allWords
	if _, isSource := st.Source.Find(file); isSource || slices.ContainsFunc(w.stack.ToolReads, file.Within) {
		words = w.commandWords // the rest of its source names the file in order to read it
	}
	return slices.ContainsFunc(words(), func(word string) bool {
		if folder := source.Resolve(st.Root, home.Abs(st.Root), word); file.Within(folder) && !home.Within(folder) {
			return true
		}
		return wordFits(word, string(file))
	})
}

// unknownPart finds what a shell or a template would fill in.
var unknownPart = regexp.MustCompile(`\$\{[^}]*\}|\$\w+|%[sd]`)

// wordFits reports whether a word, wherever it starts from, may be the path of a file or of a
// folder above it.
func wordFits(word, file string) bool {
	parts := strings.Split(path.Clean(unknownPart.ReplaceAllString(word, "*")), "/")
	fromElsewhere := len(parts) > 1
	for len(parts) > 0 && strings.Trim(parts[0], ".*") == "" {
		parts = parts[1:]
	}
	names := strings.Split(file, "/")
	for end := len(names); len(parts) > 0 && end >= len(parts); end-- {
		fits, _ := path.Match(strings.Join(parts, "/"), strings.Join(names[end-len(parts):end], "/"))
		// A single word is too weak a sign of a folder, and a bare pattern of a file.
		if fits && (fromElsewhere || end == len(names) && !strings.HasPrefix(parts[0], "*")) {
			return true
		}
	}
	return false
}

var pathLike = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:[\pL\pN_./~*%@+-]|\$\{[^}"\n]*\}|\$\w+)+`)
})

func withoutProse(files source.Snapshot) (paths []source.Path) {
	for _, f := range files {
		if !strings.HasSuffix(string(f.Path), ".md") {
			paths = append(paths, f.Path)
		}
	}
	return paths
}

// wordsOf collects the words of a stack's settings, hooks and changes, of some files, and of
// the scripts that those name.
func wordsOf(stack *prepared, changes []plan.Change, files []source.Path) []string {
	st := stack.Stack
	seen := map[string]bool{}
	var words []string
	add := func(text string) {
		for _, word := range append(pathLike().FindAllString(text, -1), text[:min(len(text), 1024)]) {
			if !seen[word] && word != "" {
				seen[word] = true
				words = append(words, word)
			}
		}
	}
	addValue := func(v cty.Value) {
		value.Leaves(v, func(leaf cty.Value) {
			// A setting such as source names what the stack reads, not what it writes.
			if text, ok := value.Text(leaf); ok && !slices.Contains(stack.Paths, source.Path(text)) {
				add(text)
			}
		})
	}
	addValue(st.Settings.Value)
	addValue(st.Env.Value)
	for _, change := range changes {
		addValue(change.After.Value)
	}
	for _, hook := range st.Hooks {
		addValue(value.Strings(hook.Command))
	}

	searched := map[source.Path]bool{}
	search := func(file source.Path) {
		if searched[file] || len(searched) == maxSearchedFiles {
			return
		}
		if text, err := textfile.ReadRaw(file.Abs(st.Root), maxSearchedFileBytes); err == nil {
			searched[file] = true
			add(string(text))
		}
	}
	for _, file := range files {
		search(file)
	}
	home := st.DirOf().Abs(st.Root)
	for i := 0; i < len(words); i++ {
		if script := scriptNamedBy(words[i]); script != "" {
			search(source.Resolve(st.Root, home, script))
		}
	}
	return words
}

// scriptNamedBy returns the file of commands that a word of a command stands for, or "".
func scriptNamedBy(word string) string {
	switch {
	case word == "make":
		return "Makefile"
	case word == "npm" || word == "yarn" || word == "pnpm":
		return "package.json"
	case strings.HasPrefix(word, "./"), slices.Contains([]string{".sh", ".py", ".js", ".rb"}, path.Ext(word)):
		return word
	}
	return ""
}
