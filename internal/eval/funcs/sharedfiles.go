package funcs

import (
	"os"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/corbel-iac/corbel/internal/source"
	"github.com/corbel-iac/corbel/internal/value"
)

// Many stacks may read one file. They are given the very same value for as long as the file stays
// as it is, so that what each then does with it, such as yamldecode(), is shared too.

// minSharedFileBytes is the size below which reading a file again costs less than remembering it.
const minSharedFileBytes = 4 << 10

var fileResults value.Memo[cty.Value]

// versionOf returns a text that names a file and its present content, and the file's size.
// The text is empty if the file system cannot tell a later content from this one.
func versionOf(abs string) (version string, size int64) {
	info, err := os.Stat(abs)
	if err != nil || !info.Mode().IsRegular() || !source.Settled(info) {
		return "", 0
	}
	return abs + "\x00" + source.Stamp(info), info.Size()
}

// OnceForFile returns the result of work, which must depend on nothing but label and the file's content.
func OnceForFile(label, abs string, work func() (string, error)) (cty.Value, error) {
	version, size := versionOf(abs)
	if size < minSharedFileBytes {
		text, err := work()
		return cty.StringVal(text), err
	}
	key := value.KeyOf(label + " " + version)
	if v, ok := fileResults.Get(key); ok {
		return v, nil
	}
	text, err := work()
	v := cty.StringVal(text)
	if err == nil {
		fileResults.Put(key, v, v)
	}
	return v, err
}

// fileFunction makes a function from the path of a file to a text that its content decides.
func (f Files) fileFunction(name string, work func(written cty.Value) (string, error)) function.Function {
	return Define(cty.String, func(args []cty.Value) (cty.Value, error) {
		abs, err := f.Readable(args[0])
		if err != nil {
			return cty.NilVal, err
		}
		return OnceForFile(name, abs, func() (string, error) { return work(args[0]) })
	}, Text("path"))
}

// HashFile returns the source.Hash of a file's content. A file that cannot be read counts as empty.
func HashFile(abs string) string {
	hash, _ := OnceForFile("source hash", abs, func() (string, error) {
		content, err := os.ReadFile(abs)
		return source.Hash(content), err
	})
	return hash.AsString()
}
