package cli

import (
	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/view"
)

// Tree returns the commands for describing them, not for running them.
func Tree() *cobra.Command {
	root := (&app{view: &view.View{}}).root()
	root.InitDefaultCompletionCmd()
	return root
}
