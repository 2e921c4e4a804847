package value

import (
	"encoding/binary"
	"slices"
	"sync"
	"unsafe"

	"github.com/zclconf/go-cty/cty"
)

// identity is the bits of a cty.Value, which are two interfaces: its type and its content. A value
// never changes, so two with the same identity are the same, however large they are. cty has no way
// of its own to tell that without going through them.
type identity [4]unsafe.Pointer

// This stops compiling if a cty.Value gets another size.
var _ = [1]struct{}{}[unsafe.Sizeof(cty.Value{})-unsafe.Sizeof(identity{})]

func identityOf(v cty.Value) identity { return *(*identity)(unsafe.Pointer(&v)) }

// cache is a map that forgets what has not been used lately. Its zero value is empty.
type cache[K comparable, V any] struct {
	mu            sync.Mutex
	recent, older map[K]weighed[V]
	// weight is that of the recent entries.
	weight int
}

type weighed[V any] struct {
	value  V
	weight int
}

// maxCacheWeight bounds what the recent entries of a cache keep in memory. A weight counts values.
const maxCacheWeight = 1 << 19

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.recent[key]
	if ok {
		return entry.value, true
	}
	entry, ok = c.older[key]
	if ok {
		c.add(key, entry)
	}
	return entry.value, ok
}

func (c *cache[K, V]) put(key K, v V, weight int) {
	if weight > maxCacheWeight {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.add(key, weighed[V]{v, weight})
}

func (c *cache[K, V]) add(key K, entry weighed[V]) {
	if c.recent == nil || c.weight+entry.weight > maxCacheWeight {
		c.older, c.recent, c.weight = c.recent, map[K]weighed[V]{}, 0
	}
	c.recent[key] = entry
	c.weight += entry.weight
}

// Key stands for some values in a Memo. Equal keys mean values that are the same in type, content and
// marks. Making one takes no longer for a large value, which counts only as itself and not as its copies.
type Key struct {
	text []byte
	// operands keeps alive what the addresses in text point to, so that no other value can take their place.
	operands []cty.Value
}

// KeyOf returns the key of a piece of work, which label names, on some operands.
func KeyOf(label string, operands ...cty.Value) Key {
	const levels = 2
	text := appendText(make([]byte, 0, 128), label)
	for _, v := range operands {
		text = appendKey(text, v, levels)
	}
	return Key{text, slices.Clone(operands)}
}

// String returns a text that is equal for equal keys, for as long as both are kept. It may hold secrets.
func (k Key) String() string { return string(k.text) }

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendAddress(b []byte, p unsafe.Pointer) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(uintptr(p)))
}

func appendIdentity(b []byte, v cty.Value) []byte {
	b = append(b, '@')
	for _, word := range identityOf(v) {
		b = appendAddress(b, word)
	}
	return b
}

// A list or map with fewer members than this costs little to take apart.
const fewMembers = 16

// appendKey writes a small value by its content, and a large one by its identity. A few levels of
// short lists and maps are taken apart, because [var.a, var.b] is made anew for each stack.
func appendKey(b []byte, marked cty.Value, levels int) []byte {
	if marked == cty.NilVal {
		return append(b, '-')
	}
	v, marks := marked.Unmark()
	var names []Mark
	for mark := range marks {
		name, ok := mark.(Mark)
		if !ok {
			return appendIdentity(b, marked)
		}
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		b = appendText(append(b, '!'), string(name))
	}

	switch t := v.Type(); {
	case !present(v):
		return appendIdentity(b, v)
	case t == cty.String && len(v.AsString()) >= largeBytes:
		text := v.AsString()
		b = appendAddress(append(b, 'S'), unsafe.Pointer(unsafe.StringData(text)))
		return binary.AppendUvarint(b, uint64(len(text)))
	case t == cty.String:
		return appendText(append(b, 's'), v.AsString())
	case t == cty.Number:
		number := v.AsBigFloat()
		b = binary.AppendUvarint(append(b, 'n'), uint64(number.Prec()))
		return appendText(b, number.Text('p', 0))
	case t == cty.Bool && v.True():
		return append(b, 't')
	case t == cty.Bool:
		return append(b, 'f')
	case !v.CanIterateElements() || IsLarge(v) && (levels <= 0 || v.LengthInt() >= fewMembers):
		return appendIdentity(b, v)
	}
	return appendMembers(b, v, levels-1)
}

func appendMembers(b []byte, v cty.Value, levels int) []byte {
	switch t := v.Type(); {
	case v.LengthInt() == 0:
		return appendText(append(b, 'e'), t.GoString())
	case t.IsObjectType():
		b = append(b, 'o')
	case t.IsMapType():
		b = append(b, 'm')
	case t.IsListType():
		b = append(b, 'l')
	case t.IsSetType():
		b = append(b, 'z')
	default:
		b = append(b, 'u')
	}
	for it := v.ElementIterator(); it.Next(); {
		name, member := it.Element()
		if IsMap(v) {
			b = appendText(append(b, ':'), name.AsString())
		}
		b = appendKey(b, member, levels)
	}
	return append(b, ')')
}

// Memo remembers the results of work on large values, so that a value which many stacks share is gone
// through once, and not once for each. It may forget at any time, and so takes only so much memory.
// Its zero value is empty, and several goroutines may use it.
type Memo[V any] struct{ cache cache[string, remembered[V]] }

type remembered[V any] struct {
	operands []cty.Value
	result   V
}

// Get returns the result that was put under an equal key.
func (m *Memo[V]) Get(key Key) (V, bool) {
	entry, ok := m.cache.get(string(key.text))
	return entry.result, ok
}

// Put remembers a result. holds are the values in it, which count towards the memory that it takes.
func (m *Memo[V]) Put(key Key, result V, holds ...cty.Value) {
	weight := 16 + len(key.text)/bytesPerValue
	for _, v := range slices.Concat(key.operands, holds) {
		summary := Summarise(v)
		weight += summary.Values + summary.Bytes/bytesPerValue
	}
	m.cache.put(string(key.text), remembered[V]{key.operands, result}, weight)
}

// Do returns the result of work, which must depend on nothing but label and the operands. It is
// remembered only if an operand is large.
func (m *Memo[V]) Do(label string, work func() V, operands ...cty.Value) V {
	if !slices.ContainsFunc(operands, IsLarge) {
		return work()
	}
	key := KeyOf(label, operands...)
	result, ok := m.Get(key)
	if !ok {
		result = work()
		m.Put(key, result)
	}
	return result
}
