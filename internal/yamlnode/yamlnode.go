// Package yamlnode resolves the aliases and merge keys of parsed YAML, within
// limits. It gives no meaning to scalars, since each tool whose files corbel
// reads has its own rules for those.
package yamlnode

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Error is a fault at a line of the YAML text.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Resolver resolves the documents of one text.
type Resolver struct {
	// MaxDepth is how many lists and mappings a value may be inside.
	MaxDepth int
	// MaxAliased is how many values aliases may add to all the documents together.
	MaxAliased int
	// LastMergeWins settles a mapping that has the key << more than once. By
	// default the first << takes precedence.
	LastMergeWins bool
	// SkipSource, if set, is asked about each value of << that is not a mapping.
	// Such a value is an error unless SkipSource returns true.
	SkipSource func(*yaml.Node) bool

	aliased int
}

// Expand replaces each alias under root with the node that it stands for. That
// node takes the alias's line, and shares its children with the anchored one.
//
// An error is an *Error. After one, the tree may hold a cycle and must not be used.
func (r *Resolver) Expand(root *yaml.Node) error { return r.expand(root, 0, nil) }

// Aliased returns how many values aliases have added so far.
func (r *Resolver) Aliased() int { return r.aliased }

// expand is given the outermost alias that led to n, or nil.
func (r *Resolver) expand(n *yaml.Node, depth int, alias *yaml.Node) error {
	if depth > r.MaxDepth {
		message := fmt.Sprintf("values are nested more than %d deep, or an anchor contains itself", r.MaxDepth)
		return &Error{n.Line, message}
	}
	if n.Kind == yaml.AliasNode {
		line := n.Line
		*n = *n.Alias
		n.Line, n.Anchor = line, ""
		if alias == nil {
			alias = n
		}
	}
	if alias != nil {
		r.aliased++
		if r.aliased > r.MaxAliased {
			return &Error{alias.Line, fmt.Sprintf("aliases expand to more than %d values", r.MaxAliased)}
		}
	}
	for i, child := range n.Content {
		isPlainKey := n.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode
		if isPlainKey {
			continue
		}
		if err := r.expand(child, depth+1, alias); err != nil {
			return err
		}
	}
	return nil
}

// Entry is a key with its value.
type Entry struct {
	Key, Value *yaml.Node
	// Mapping is where the entry is written: in the mapping that was asked about,
	// or in one that is merged into it.
	Mapping *yaml.Node
}

// Entries lists a mapping that Expand has been through, with what its merge keys
// bring in. A key may occur several times, and then the last one counts. So the
// mapping's own entries come last, and of a list under <<, the first comes after
// the others. This is also the order in which PyYAML puts the keys.
//
// An error is an *Error.
func (r *Resolver) Entries(mapping *yaml.Node) ([]Entry, error) {
	return r.appendEntries(make([]Entry, 0, len(mapping.Content)/2), mapping)
}

func (r *Resolver) appendEntries(entries []Entry, mapping *yaml.Node) ([]Entry, error) {
	for _, source := range slices.Backward(r.mergeSources(mapping)) {
		var err error
		if source.Kind == yaml.MappingNode {
			entries, err = r.appendEntries(entries, source)
		} else if r.SkipSource == nil || !r.SkipSource(source) {
			err = &Error{source.Line, "<< merges maps only"}
		}
		if err != nil {
			return nil, err
		}
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !isMergeKey(pair[0]) {
			entries = append(entries, Entry{Key: pair[0], Value: pair[1], Mapping: mapping})
		}
	}
	return entries, nil
}

// mergeSources returns what a mapping's merge keys name, the one that takes precedence first.
func (r *Resolver) mergeSources(mapping *yaml.Node) []*yaml.Node {
	var lists [][]*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch {
		case !isMergeKey(pair[0]):
		case pair[1].Kind == yaml.SequenceNode:
			lists = append(lists, pair[1].Content)
		default:
			lists = append(lists, pair[1:])
		}
	}
	if r.LastMergeWins {
		slices.Reverse(lists)
	}
	return slices.Concat(lists...)
}

// isMergeKey is true of a bare <<, and false of a quoted one.
func isMergeKey(key *yaml.Node) bool { return key.Tag == "!!merge" }
