package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func utf16(order unicode.Endianness) func(string) string {
	return func(text string) string {
		text, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
		return text
	}
}

var indentation = regexp.MustCompile(`(?m)^( {2})+`)

// savings are the ways in which editors and shells save one text.
var savings = map[string]func(string) string{
	"crlf":            crlf,
	"bom":             func(text string) string { return "\ufeff" + text },
	"utf-16le":        utf16(unicode.LittleEndian),
	"utf-16be":        utf16(unicode.BigEndian),
	"no-last-newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	"tabs": func(text string) string {
		return indentation.ReplaceAllStringFunc(text, func(spaces string) string { return strings.Repeat("\t", len(spaces)/2) })
	},
	"windows-1252": func(text string) string {
		text, _ = charmap.Windows1252.NewEncoder().String(text)
		return text
	},
}

// variantCase is a file of testdata/variants. Its comment has these lines:
//
//	run ARG...               the commands; the result is the last one's output, and what it renders
//	want TEXT                what that holds
//	vary FILE [SAVING=TEXT]  a file to save in each way, and for a way that is
//	                         refused, a word of the message
type variantCase struct {
	files    []txtar.File
	commands [][]string
	want     string
	vary     [][]string
}

func loadVariantCase(t *testing.T, path string) (c variantCase) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	c.files = archive.Files
	for line := range strings.Lines(string(archive.Comment)) {
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "run":
			c.commands = append(c.commands, strings.Fields(rest))
		case "want":
			c.want = rest
		case "vary":
			c.vary = append(c.vary, strings.Fields(rest))
		}
	}
	return c
}

// variant is one way to lay a case out on disk.
type variant struct {
	// root is the project's folder. DIR is replaced by onDisk in the files' names,
	// and by written in their text and in the commands.
	root, onDisk, written string
	file                  string
	save                  func(string) string
}

func (c variantCase) result(t *testing.T, v variant, replace *strings.Replacer) (string, error) {
	p := newProject(t, "")
	p.Dir = filepath.Join(p.Dir, v.root)
	for _, f := range c.files {
		text, name := replace.Replace(strings.ReplaceAll(string(f.Data), "DIR", v.written)), strings.ReplaceAll(f.Name, "DIR", v.onDisk)
		if f.Name == v.file {
			text = v.save(text)
		}
		p.Write(name, text)
		if filepath.Base(name) == "key" {
			_ = os.Chmod(filepath.Join(p.Dir, name), 0o600)
		}
	}
	var out []byte
	for _, command := range c.commands {
		var stderr strings.Builder
		cmd := p.Command()
		cmd.Stderr = &stderr
		for _, arg := range command {
			cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "DIR", v.written))
		}
		var err error
		out, err = cmd.Output()
		if err != nil {
			return string(out) + stderr.String(), err
		}
	}
	rendered, _ := filepath.Glob(filepath.Join(p.Dir, "rendered", "*", "*"))
	for _, path := range rendered {
		text, _ := os.ReadFile(path)
		// A plain template is sent as it is saved.
		out = append(out, strings.TrimSpace(strings.ReplaceAll(string(text), "\r", ""))...)
	}
	return strings.NewReplacer(v.onDisk, "DIR", norm.NFC.String(v.onDisk), "DIR").Replace(string(out)), nil
}

// Each file reads as the clean one does, or gets a message that names the cause.
func TestFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "tofu")
	server := startSSHD(t)
	replace := strings.NewReplacer("$PORT", fmt.Sprint(server.Port), "$HOST_KEY", server.HostKey.Public, "$CLIENT_KEY\n", server.ClientKey.PEM)
	paths, _ := filepath.Glob("testdata/variants/*.txtar")
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) {
			t.Parallel()
			c, plain := loadVariantCase(t, path), variant{onDisk: "sub-dir", written: "sub-dir"}
			clean, err := c.result(t, plain, replace)
			if err != nil || c.want == "" || !strings.Contains(clean, c.want) {
				t.Fatalf("the clean files give (%v):\n%s", err, clean)
			}
			const composed, decomposed = "\u00e9quipe r\u00e9seau", "e\u0301quipe re\u0301seau"
			for name, v := range map[string]variant{
				"composed":               {root: composed, onDisk: composed, written: composed},
				"decomposed":             {root: decomposed, onDisk: decomposed, written: decomposed},
				"decomposed on the disk": {onDisk: decomposed, written: composed},
				"decomposed in the text": {onDisk: composed, written: decomposed},
			} {
				if got, err := c.result(t, v, replace); err == nil && got != clean || err != nil && (name == "composed" || !strings.Contains(got, "NFC")) {
					t.Errorf("folder names that are %s give (%v):\n%s", name, err, got)
				}
			}
			for _, words := range c.vary {
				refusals := map[string]string{"windows-1252": "UTF-8"}
				for _, word := range words[1:] {
					saving, text, _ := strings.Cut(word, "=")
					refusals[saving] = text
				}
				for name, save := range savings {
					v := plain
					v.file, v.save = words[0], save
					got, err := c.result(t, v, replace)
					named := refusals[name] != "" && strings.Contains(got, refusals[name]) && strings.Contains(got, filepath.Base(v.file))
					if err == nil && got != clean || err != nil && !named {
						t.Errorf("%s with %s gives (%v):\n%s", v.file, name, err, got)
					}
				}
			}
		})
	}
}
