// Package secret holds corbel's key, encrypts with it, and scrubs sensitive
// values out of text.
package secret

import (
	"encoding/base64"
	"net/url"
	"slices"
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
	// added has the secrets, and known the patterns that were made of them.
	added, known map[string]bool
	// addedValues has the large values that were added lately, since many stacks may each add the same one.
	addedValues value.Memo[bool]
	// byStart holds each pattern under its first MinLength bytes. anchors and lastLines
	// have such keys too, for base64. starts is a filter over them all, so that the
	// time to scrub does not grow with the number of secrets.
	byStart   map[string][]string
	anchors   map[string][]anchor
	lastLines map[string]bool
	starts    [1 << 10]uint64
	// longest is the most bytes that one secret may take in a text.
	longest int
}

// Add makes a secret known: as it is, line by line, and as JSON, a URL, a
// shell or base64 would carry it.
func (s *Scrubber) Add(text string) {
	if len(text) < MinLength {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added[text] {
		return
	}
	if s.added == nil {
		s.added, s.known, s.lastLines = map[string]bool{}, map[string]bool{}, map[string]bool{}
		s.byStart, s.anchors = map[string][]string{}, map[string][]anchor{}
	}
	s.added[text] = true
	s.longest = max(s.longest, escapedLength(text))
	quoted := value.Quote(text)
	for _, form := range []string{
		text,
		// These two are found even after a stray backslash or percent sign.
		quoted[1 : len(quoted)-1],
		url.QueryEscape(text),
		// No escaping undoes these two.
		strings.ReplaceAll(text, " ", "+"),
		strings.ReplaceAll(text, "'", `'\''`),
	} {
		s.add(form)
	}
	s.addBase64(text)
	if trimmed := strings.TrimSpace(text); trimmed != text && len(trimmed) >= MinLength {
		s.addBase64(trimmed)
	}
	// The base64 of a very short secret is certain only where it starts with that secret.
	if encoded := base64.RawStdEncoding.EncodeToString([]byte(text)); len(encoded) <= minWhole {
		s.add(encoded)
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
	s.known[pattern] = true
	s.byStart[pattern[:MinLength]] = append(s.byStart[pattern[:MinLength]], pattern)
	s.noteStart(pattern)
}

func (s *Scrubber) noteStart(pattern string) {
	bit := startBit(pattern)
	s.starts[bit/64] |= 1 << (bit % 64)
}

func startBit(s string) uint32 {
	return (uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24) * 2654435761 >> 16
}

// AddValue makes known every string and number in the sensitive parts of v.
func (s *Scrubber) AddValue(v cty.Value) {
	if !value.IsSensitive(v) {
		return
	}
	s.addedValues.Do("", func() bool {
		value.Leaves(v, func(leaf cty.Value) {
			if text, ok := value.Text(leaf); ok && leaf.HasMark(value.Sensitive) {
				s.Add(text)
			}
		})
		return true
	}, v)
}

// span is a stretch of text that a secret covers.
type span struct {
	start, end int
	// doubtful is true of a short piece of base64. It is masked, but makes no value sensitive.
	doubtful bool
}

// spans returns the stretches of text that secrets cover, sorted and joined where they overlap.
func (s *Scrubber) spans(text string) []span {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.added == nil {
		return nil
	}
	return s.spansUnder(text, maxLayers)
}

// spansUnder looks in a text, and under some layers of its escapes.
func (s *Scrubber) spansUnder(text string, layers int) []span {
	found := s.plainSpans(text)
	for i := 0; layers > 0 && i < len(escapings); i++ {
		if plain, changed := escapings[i].undo(text); changed {
			under := s.spansUnder(plain, layers-1)
			if len(under) > 0 {
				escapings[i].locate(text, under)
				found = append(found, under...)
			}
		}
	}
	slices.SortFunc(found, func(a, b span) int { return a.start - b.start })
	joined := found[:0]
	for _, next := range found {
		joined = appendSpan(joined, next)
	}
	return joined
}

// appendSpan joins a span to the last one if they touch.
func appendSpan(spans []span, next span) []span {
	if len(spans) == 0 {
		return append(spans, next)
	}
	last := &spans[len(spans)-1]
	if next.start > last.end || next.end < last.start {
		return append(spans, next)
	}
	*last = span{min(last.start, next.start), max(last.end, next.end), last.doubtful && next.doubtful}
	return spans
}

func (s *Scrubber) plainSpans(text string) (found []span) {
	// followed has how far each encoding has been matched, so that a long match is followed once.
	var followed map[*string]int
	for i := 0; i+MinLength <= len(text); i++ {
		if bit := startBit(text[i:]); s.starts[bit/64]&(1<<(bit%64)) == 0 {
			continue
		}
		key := text[i : i+MinLength]
		for _, pattern := range s.byStart[key] {
			if strings.HasPrefix(text[i:], pattern) {
				found = appendSpan(found, span{start: i, end: i + len(pattern)})
			}
		}
		for _, a := range s.anchors[key] {
			if i < followed[a.encoding] {
				continue
			}
			match, ok := a.match(text, i)
			if !ok {
				continue
			}
			found = appendSpan(found, withEnds(text, match))
			if match.end-match.start >= minPiece {
				if followed == nil {
					followed = map[*string]int{}
				}
				followed[a.encoding] = match.end
			}
		}
		if s.isLastLine(text, i) {
			found = appendSpan(found, span{start: i, end: i + MinLength, doubtful: true})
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
		b.WriteString(text[at:span.start])
		b.WriteString(value.Masked)
		at = span.end
	}
	return b.String() + text[at:]
}

// Contains reports whether text holds a secret.
func (s *Scrubber) Contains(text string) bool {
	return slices.ContainsFunc(s.spans(text), func(found span) bool { return !found.doubtful })
}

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
		if span.start < cut && cut < span.end {
			if span.start == 0 {
				return span.end
			}
			return span.start
		}
	}
	return cut
}
