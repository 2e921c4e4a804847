package run

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/eval"
	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
)

// readsOf returns what a stack depends on outside its digest, as that is now.
func (r *Runner) readsOf(stack *prepared) (*plan.Reads, error) {
	if stack.isRestored() {
		return nil, nil
	}
	unsettled := r.Project.UnsettledReads(stack.node, stack.Result, stack.seen.lookup, eval.Full)
	reads := &plan.Reads{
		Variables:         r.variableHashes(unsettled.Variables),
		PossibleVariables: r.variableHashes(r.variablesLike(unsettled.PossibleVariables)),
		Lookups:           unsettled.Lookups,
		FoundPaths:        unsettled.FoundPaths,
		HasSoughtFiles:    true,
		ToolVariables:     toolVariables(stack),
		Hooks:             r.Project.UnsettledHooks(stack.node, stack.Result),
		Opaque:            unsettled.Opaque != "" || stack.Unresolved,
	}
	for _, pattern := range unsettled.PossibleVariables {
		reads.VariablePatterns = append(reads.VariablePatterns, pattern.String())
	}
	var err error
	for _, part := range []struct {
		into  *map[string]string
		paths []source.Path
	}{
		{&reads.Files, slices.Concat(stack.ToolReads, unsettled.Files)},
		{&reads.HookFiles, stack.HookScripts},
		{&reads.PossibleFiles, unsettled.PossibleFiles},
	} {
		*part.into, err = r.fileHashes(part.paths)
		if err != nil {
			return nil, err
		}
	}
	return reads, nil
}

// readsAfterPlanning is readsOf at the end of a turn that began at some time.
func (r *Runner) readsAfterPlanning(stack *prepared, began time.Time) (*plan.Reads, error) {
	reads, err := r.readsOf(stack)
	if reads == nil {
		return nil, err
	}
	for _, files := range []map[string]string{reads.Files, reads.HookFiles} {
		for path := range files {
			info, err := os.Stat(source.Path(path).Abs(stack.Stack.Root))
			isWritten := err == nil && source.ChangedAt(info).After(began)
			if isWritten && !slices.Contains(stack.HookPrograms, source.Path(path)) {
				reads.Written = append(reads.Written, path)
			}
		}
	}
	slices.Sort(reads.Written)
	return reads, nil
}

func (r *Runner) fileHashes(paths []source.Path) (map[string]string, error) {
	files, err := r.scanner.Scan(paths)
	hashes := map[string]string{}
	for _, f := range files {
		hashes[string(f.Path)] = f.Hash
	}
	return hashes, err
}

func (r *Runner) variableHashes(names []string) map[string]string {
	if len(names) == 0 {
		return nil
	}
	hashes := map[string]string{}
	for _, name := range names {
		hashes[name] = ""
		if lookup := r.Project.Options().LookupEnv; lookup != nil {
			if text, set := lookup(name); set {
				hashes[name] = plan.Sum(text)
			}
		}
	}
	return hashes
}

func (r *Runner) variablesLike(patterns []*regexp.Regexp) (names []string) {
	for _, pattern := range patterns {
		for _, variable := range r.Env {
			if name, _, _ := strings.Cut(variable, "="); pattern.MatchString(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func toolVariables(stack *prepared) map[string]string {
	if len(stack.ToolEnvironment) == 0 {
		return nil
	}
	hashes := map[string]string{}
	for _, variable := range stack.ToolEnvironment {
		name, text, _ := strings.Cut(variable, "=")
		hashes[name] = plan.Sum(text)
	}
	return hashes
}

// readsDigest sums up, for --changed, what a stack's tool and hooks read from outside its source.
func (r *Runner) readsDigest(stack *prepared) (string, error) {
	paths := slices.Concat(stack.ToolReads, stack.HookPrograms)
	if len(paths)+len(stack.ToolEnvironment) == 0 {
		return "", nil
	}
	files, err := r.scanner.Scan(paths)
	return plan.Sum(append(slices.Sorted(slices.Values(stack.ToolEnvironment)), files.Digest())...), err
}

// checkReads refuses a plan if something that it read outside its digest has changed. stack
// is evaluated with the outputs that the plan saw. planned is nil in a plan of the first release.
func (r *Runner) checkReads(planned *plan.Reads, stack *prepared) error {
	if planned == nil {
		return nil
	}
	now, err := r.readsOf(stack)
	if now == nil {
		return err
	}
	if names := differingKeys(planned.Variables, now.Variables); len(names) > 0 {
		return staleVariables(names)
	}
	if calls := differingKeys(planned.Lookups, now.Lookups); len(calls) > 0 {
		return staleError("what command() gets from " + calls[0][:strings.LastIndexByte(calls[0], ' ')])
	}
	if planned.Hooks != now.Hooks {
		return staleError("its hooks")
	}
	if r.Host != nil {
		return nil // a server's run has the files of one commit
	}
	for _, call := range differingKeys(planned.FoundPaths, now.FoundPaths) {
		if function, _, _ := strings.Cut(call, " "); planned.FoundPaths[call] != "" {
			return staleError("the path that " + function + "() gives")
		}
	}
	inHooks := slices.DeleteFunc(differingKeys(planned.HookFiles, now.HookFiles), func(path string) bool {
		// What a hook leaves behind, such as its log, is in one checkout and not in another.
		isNew := planned.HookFiles[path] == ""
		return now.HookFiles[path] == "" || isNew && !slices.Contains(stack.HookPrograms, source.Path(path))
	})
	var changed []source.Path
	for _, path := range slices.Concat(differingKeys(planned.Files, now.Files), inHooks) {
		if !slices.Contains(planned.Written, path) {
			changed = append(changed, source.Path(path))
		}
	}
	if len(changed) > 0 {
		return staleError(nameFiles(changed))
	}
	return nil
}

// checkLaterVariables refuses a later plan that would be made from other environment variables
// than the plan that was approved. stack is evaluated with today's outputs.
func (r *Runner) checkLaterVariables(planned *plan.Reads, stack *prepared) error {
	if planned == nil || stack.isRestored() {
		return nil
	}
	var changed []string
	for name, hash := range planned.ToolVariables {
		if plan.Sum(proc.Getenv(r.Env, name)) != hash {
			changed = append(changed, name)
		}
	}
	for name := range toolVariables(stack) {
		if planned.ToolVariables[name] == "" && !planned.Opaque {
			changed = append(changed, name)
		}
	}
	if len(planned.VariablePatterns) > 0 {
		read := r.Project.Reads(stack.node, stack.Result, stack.seen.lookup, eval.Full)
		for name, hash := range r.variableHashes(read.Variables) {
			if fitsAny(planned.VariablePatterns, name) && planned.PossibleVariables[name] != hash {
				changed = append(changed, name)
			}
		}
	}
	if len(changed) > 0 {
		slices.Sort(changed)
		return staleVariables(slices.Compact(changed))
	}
	return nil
}

func fitsAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		fits, err := regexp.MatchString(pattern, name)
		return fits || err != nil
	})
}

func staleVariables(names []string) error {
	if len(names) == 1 {
		return staleError("the environment variable " + names[0])
	}
	return staleError("the environment variables " + listed(names, ", "))
}

func nameFiles(paths []source.Path) string {
	var names []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		names = append(names, path.Display())
	}
	if len(names) == 1 {
		return "the file " + names[0]
	}
	return "the files " + listed(names, ", ")
}

// differingKeys returns, sorted, the keys for which two maps have different values.
func differingKeys(a, b map[string]string) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	keys = slices.DeleteFunc(keys, func(key string) bool { return a[key] == b[key] })
	slices.Sort(keys)
	return slices.Compact(keys)
}
