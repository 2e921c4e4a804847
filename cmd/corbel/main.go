// Command corbel plans and applies a graph of infrastructure stacks.
package main

import (
	"os"

	"github.com/corbel-iac/corbel/internal/cli"
	_ "github.com/corbel-iac/corbel/internal/heapfloor"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
