package engine

import (
	"fmt"
	"strings"

	"github.com/corbel-iac/corbel/internal/proc"
	"github.com/corbel-iac/corbel/internal/source"
)

// Tool is an outside program that an engine drives.
type Tool struct {
	// Names are looked for on PATH, in this order.
	Names []string
	// Setting is the attribute, with the role Program, by which a stack chooses
	// another program. It is empty if the kind has none.
	Setting string
	// Variable is the environment variable that chooses the program for each stack
	// that does not. It is empty if the kind has none.
	Variable string
}

// Find returns the absolute path of the program that a stack uses. chosen is the
// stack's value of the Setting, or empty; env is the stack's whole environment.
func (t Tool) Find(st *Stack, chosen string, env []string) (string, error) {
	if strings.Contains(chosen, "/") {
		chosen = st.Abs(source.Path(chosen))
	}
	if chosen == "" && t.Variable != "" {
		chosen = proc.Getenv(env, t.Variable)
	}
	if chosen != "" {
		return proc.LookPath(chosen, "", env)
	}
	for _, name := range t.Names {
		path, err := proc.LookPath(name, "", env)
		if err == nil {
			return path, nil
		}
	}
	return "", t.notInstalled()
}

func (t Tool) notInstalled() error {
	remedy := "install it"
	if t.Setting != "" {
		remedy += ", or name it in " + t.Setting
	}
	if t.Variable != "" {
		remedy += ", or set " + t.Variable
	}
	return fmt.Errorf("cannot find %s on PATH; %s", strings.Join(t.Names, " or "), remedy)
}
