package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Inherited returns corbel's own environment less what no child may see.
func Inherited() []string {
	return MergeEnv(os.Environ(), []string{
		"CORBEL_KEY", "CORBEL_DATABASE_URL", "CORBEL_TOKEN", "CORBEL_INPUTS", "CORBEL_OUTPUTS", "CORBEL_PLAN",
		"CORBEL_OIDC_CLIENT_SECRET",
	})
}

// MergeEnv returns base with each NAME=VALUE of changes set and each bare NAME
// removed.
func MergeEnv(base, changes []string) []string {
	env := append(make([]string, 0, len(base)+len(changes)), base...)
	for _, change := range changes {
		name, _, set := strings.Cut(change, "=")
		env = slices.DeleteFunc(env, func(entry string) bool {
			return len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name
		})
		if set {
			env = append(env, change)
		}
	}
	return env
}

// Getenv returns the value of a variable in env, or "".
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if rest, ok := strings.CutPrefix(entry, name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:]
		}
	}
	return ""
}

// LookPath finds a program as a shell in dir with that environment would,
// except that relative entries of PATH are passed over.
func LookPath(name, dir string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		path := name
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if _, err := os.Stat(path); err != nil {
			return "", fmt.Errorf("cannot start %s: %w", name, err)
		}
		if !executable(path) {
			return "", fmt.Errorf("cannot start %s: it is not executable; run chmod +x on it", name)
		}
		return filepath.Abs(path)
	}
	for _, folder := range filepath.SplitList(Getenv(env, "PATH")) {
		if path := filepath.Join(folder, name); filepath.IsAbs(folder) && executable(path) {
			return path, nil
		}
	}
	if strings.Contains(name, " ") {
		return "", fmt.Errorf("cannot start %q: no such program on PATH; give each argument as its own element, or use [\"sh\", \"-c\", \"...\"]",
			name)
	}
	return "", fmt.Errorf("cannot start %s: no such program on PATH; install it, or give its path", name)
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// ShellQuote returns s as one word of a POSIX shell.
func ShellQuote(s string) string {
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
