package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/value"
)

// storedFile is a File in which each large output stands once, however many entries have seen it.
type storedFile struct {
	File
	Outputs []sharedOutput `json:"shared_outputs,omitempty"`
}

// sharedOutput is an output that was taken out of the Seen of some entries.
type sharedOutput struct {
	Upstream addr.Stack   `json:"upstream"`
	Name     string       `json:"name"`
	Value    value.Stored `json:"value"`
	// Readers are the positions of those entries.
	Readers []int `json:"readers"`
}

// withOutputsShared returns the file as it is stored. It does not change f.
func (f *File) withOutputsShared() *storedFile {
	stored := &storedFile{File: *f}
	stored.Entries = slices.Clone(f.Entries)
	positions := map[string]int{}
	for reader, e := range f.Entries {
		seen := maps.Clone(e.Seen)
		for upstream, outputs := range e.Seen {
			if !isPlainObject(outputs.Value) || !value.IsLarge(outputs.Value) {
				continue
			}
			fields := value.Fields(outputs.Value)
			for name, v := range fields {
				if !value.IsLarge(v) {
					continue
				}
				key := value.KeyOf(upstream.String()+"\x00"+name, v).String() // f keeps the value meanwhile
				i, isShared := positions[key]
				if !isShared {
					i = len(stored.Outputs)
					positions[key] = i
					output := sharedOutput{Upstream: upstream, Name: name, Value: value.Store(v)}
					stored.Outputs = append(stored.Outputs, output)
				}
				stored.Outputs[i].Readers = append(stored.Outputs[i].Readers, reader)
				delete(fields, name)
			}
			seen[upstream] = value.Store(cty.ObjectVal(fields))
		}
		stored.Entries[reader].Seen = seen
	}
	return stored
}

func isPlainObject(v cty.Value) bool {
	return value.IsMap(v) && v.Type().IsObjectType() && !v.IsMarked()
}

// restoreOutputs puts the shared outputs back into the entries that have seen them.
func (s *storedFile) restoreOutputs() error {
	type reading struct {
		reader   int
		upstream addr.Stack
	}
	restored := map[reading]map[string]cty.Value{}
	for _, output := range s.Outputs {
		for _, reader := range output.Readers {
			isEntry := reader >= 0 && reader < len(s.Entries)
			if !isEntry || output.Value.IsZero() || !isPlainObject(s.Entries[reader].Seen[output.Upstream].Value) {
				return fmt.Errorf("the output %s.%s has no value, or belongs to no plan", output.Upstream, output.Name)
			}
			at := reading{reader, output.Upstream}
			if restored[at] == nil {
				restored[at] = value.Fields(s.Entries[reader].Seen[output.Upstream].Value)
			}
			restored[at][output.Name] = output.Value.Value
		}
	}
	for at, fields := range restored {
		s.Entries[at.reader].Seen[at.upstream] = value.Store(cty.ObjectVal(fields))
	}
	return nil
}
