package config

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/corbel-iac/corbel/internal/safehcl"
	"github.com/corbel-iac/corbel/internal/textfile"
)

// MaxFileBytes is the size of the largest configuration file.
const MaxFileBytes = 10 << 20

// ReadSyntax reads and parses the file name, a path from root. The body is nil
// if the file could not be read.
func ReadSyntax(root, name string) (*hclsyntax.Body, []byte, hcl.Diagnostics) {
	src, err := textfile.ReadRaw(filepath.Join(root, name), MaxFileBytes)
	if err == nil {
		src, err = textfile.Clean(src)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, textfile.ErrTooLarge) {
		return nil, nil, hcl.Diagnostics{Errorf(hcl.Range{}, "File too large",
			"%s is over the limit of %d MB. Split it, or read its data with file().", name, MaxFileBytes>>20)}
	}
	if err != nil {
		return nil, nil, hcl.Diagnostics{Errorf(hcl.Range{}, "Unreadable file", "%s: %v.", name, err)}
	}
	body, diags := ParseSyntax(src, name)
	return body, src, diags
}

// ParseSyntax parses clean text. The body is nil if it nests too deeply.
func ParseSyntax(src []byte, name string) (*hclsyntax.Body, hcl.Diagnostics) {
	return safehcl.Parse(src, name)
}
