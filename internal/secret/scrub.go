// Package secret holds corbel's key, encrypts with it, and scrubs sensitive
// values out of text.
package secret

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/value"
)

// MinLength is the shortest text that is scrubbed. Masking every "1" or "on"
// would wreck the output and, by where the masks fall, give the value away.
const MinLength = 4

// Scrubber replaces known secrets in text. The zero Scrubber is ready to use,
// and safe for concurrent use.
type Scrubber struct {
	mu sync.RWMutex
	// byStart holds each pattern under its first MinLength bytes, and starts is
	// a filter over those, so that the time to scrub does not grow with the
	// number of secrets.
	byStart map[string][]string
	starts  [1 << 10]uint64
	known   map[string]bool
	longest int
}

// Add makes a secret known: as it is, line by line, and as JSON, a URL or
// base64 would carry it.
func (s *Scrubber) Add(text string) {
	if len(text) < MinLength {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known[text] {
		return
	}
	escaped, _ := json.Marshal(text) // a string always encodes
	quoted := value.Quote(text)
	for _, form := range []string{
		text, string(escaped[1 : len(escaped)-1]), quoted[1 : len(quoted)-1], url.QueryEscape(text),
		base64.RawStdEncoding.EncodeToString([]byte(text)),
	} {
		s.add(form)
	}
	// Inside longer base64 it may start at any of three offsets, and only its
	// whole groups of three bytes read the same whatever is around them.
	for skip := range 3 {
		if groups := (len(text) - skip) / 3; groups >= 2 {
			s.add(base64.RawStdEncoding.EncodeToString([]byte(text[skip : skip+3*groups])))
		}
	}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if !isBareKey(line) {
			s.add(line)
		}
	}
}

// isBareKey is true of a line such as a kubeconfig's "cluster:", which tells
// nothing, and which would be hidden in any message that had that word.
func isBareKey(line string) bool {
	key, ok := strings.CutSuffix(line, ":")
	return ok && strings.Trim(key, "abcdefghijklmnopqrstuvwxyz- ") == ""
}

func (s *Scrubber) add(pattern string) {
	if len(pattern) < MinLength || s.known[pattern] {
		return
	}
	if s.known == nil {
		s.known, s.byStart = map[string]bool{}, map[string][]string{}
	}
	s.known[pattern] = true
	s.byStart[pattern[:MinLength]] = append(s.byStart[pattern[:MinLength]], pattern)
	bit := startBit(pattern)
	s.starts[bit/64] |= 1 << (bit % 64)
	s.longest = max(s.longest, len(pattern))
}

func startBit(s string) uint32 {
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * 2654435761 >> 16
}

// AddValue makes known every string and number in the sensitive parts of v.
func (s *Scrubber) AddValue(v cty.Value) {
	if !value.IsSensitive(v) {
		return
	}
	value.Leaves(v, func(leaf cty.Value) {
		if text, ok := value.Text(leaf); ok && leaf.HasMark(value.Sensitive) {
			s.Add(text)
		}
	})
}

// spans returns the stretches of text that secrets cover, joined where they overlap.
func (s *Scrubber) spans(text string) [][2]int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var found [][2]int
	for i := 0; s.longest > 0 && i+MinLength <= len(text); i++ {
		if bit := startBit(text[i:]); s.starts[bit/64]&(1<<(bit%64)) == 0 {
			continue
		}
		for _, pattern := range s.byStart[text[i:i+MinLength]] {
			if !strings.HasPrefix(text[i:], pattern) {
				continue
			}
			if last := len(found) - 1; last >= 0 && found[last][1] >= i {
				found[last][1] = max(found[last][1], i+len(pattern))
			} else {
				found = append(found, [2]int{i, i + len(pattern)})
			}
		}
	}
	return found
}

// Scrub returns text with each secret replaced by value.Masked.
func (s *Scrubber) Scrub(text string) string {
	spans := s.spans(text)
	if len(spans) == 0 {
		return text
	}
	var b strings.Builder
	at := 0
	for _, span := range spans {
		b.WriteString(text[at:span[0]])
		b.WriteString(value.Masked)
		at = span[1]
	}
	return b.String() + text[at:]
}

// Contains reports whether text holds a secret.
func (s *Scrubber) Contains(text string) bool { return len(s.spans(text)) > 0 }

// Holds reports whether any string or number in v holds a secret.
func (s *Scrubber) Holds(v cty.Value) bool {
	found := false
	value.Leaves(v, func(leaf cty.Value) {
		text, _ := value.Text(leaf)
		found = found || s.Contains(text)
	})
	return found
}

// Mark returns v with each string or number that holds a secret marked
// sensitive, as is each map with such a key.
func (s *Scrubber) Mark(v cty.Value) cty.Value {
	if v == cty.NilVal || !s.Contains(string(value.Canonical(value.Plain(v)))) {
		return v
	}
	switch {
	case value.IsMap(v):
		fields := value.Fields(v)
		for k, e := range fields {
			if s.Contains(k) {
				return v.Mark(value.Sensitive)
			}
			fields[k] = s.Mark(e)
		}
		return cty.ObjectVal(fields).WithSameMarks(v)
	case value.IsList(v):
		elements := value.Elements(v)
		for i, e := range elements {
			elements[i] = s.Mark(e)
		}
		return cty.TupleVal(elements).WithSameMarks(v)
	case s.Holds(v):
		return v.Mark(value.Sensitive)
	}
	return v
}

// SafeCut returns how much of an unfinished line can be passed on without
// cutting a secret in two, even one whose end has not arrived. It may be 0.
func (s *Scrubber) SafeCut(text string) int {
	s.mu.RLock()
	cut := max(0, len(text)-max(s.longest, 1))
	s.mu.RUnlock()
	for _, span := range s.spans(text) {
		if span[0] < cut && cut < span[1] {
			if span[0] == 0 {
				return span[1]
			}
			return span[0]
		}
	}
	return cut
}
