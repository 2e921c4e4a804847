package terraform

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/suggest"
	"github.com/corbel-iac/corbel/internal/value"
)

// parseAddress checks the address of a module, resource or instance, and returns
// it as the tool prints it. With managed set it must be a managed resource's.
func parseAddress(text string, managed bool) (string, error) {
	invalid := fmt.Errorf(`%q is not the address of a resource, such as aws_instance.vm or 'module.app.aws_instance.vm["Team A"]' (a shell needs those single quotes)`,
		text)
	traversal, diags := hclsyntax.ParseTraversalAbs([]byte(text), "", hcl.InitialPos)
	if diags.HasErrors() {
		return "", invalid
	}
	// shape has a letter for each step: m for module, d for data, n for any other
	// name, and k for a key.
	shape, printed := "", ""
	for _, step := range traversal {
		name := ""
		switch step := step.(type) {
		case hcl.TraverseRoot:
			name = step.Name
		case hcl.TraverseAttr:
			name = step.Name
		case hcl.TraverseIndex:
			if step.Key.Type() != cty.String && step.Key.Type() != cty.Number {
				return "", invalid
			}
			shape = shape + "k"
			printed = printed + printKey(step.Key)
			continue
		}
		letter := "n"
		atStart := withoutModules(shape) == ""
		if atStart && (name == "module" || name == "data") {
			letter = name[:1]
		}
		shape = shape + letter
		printed = printed + "." + name
	}
	allowed := []string{"nn", "nnk"}
	if !managed {
		allowed = append(allowed, "", "dnn", "dnnk")
	}
	if !slices.Contains(allowed, withoutModules(shape)) {
		return "", invalid
	}
	return printed[1:], nil
}

// withoutModules removes the module steps from an address's shape.
var withoutModules = strings.NewReplacer("mnk", "", "mn", "").Replace

func printKey(key cty.Value) string {
	text, _ := value.Text(key)
	if key.Type() == cty.String {
		text = escapeTemplate(value.Quote(text))
	}
	return "[" + text + "]"
}

// addressFlags turns each address into one argument, joined to its flag.
func addressFlags(flag string, addresses []string) (args, printed []string, err error) {
	for _, text := range addresses {
		address, err := parseAddress(text, flag == "replace")
		if err != nil {
			return nil, nil, fmt.Errorf("--%s: %w", flag, err)
		}
		args = append(args, "-"+flag+"="+address)
		printed = append(printed, address)
	}
	return args, printed, nil
}

// targetContains reports whether an address is an instance of the target, or lies
// inside the module that the target names.
func targetContains(target, address string) bool {
	isInstance := strings.HasPrefix(address, target+"[")
	isInModule := strings.HasPrefix(target, "module.") && strings.HasPrefix(address, target+".")
	return isInstance || isInModule
}

// checkMatched refuses an address that names nothing. The tool would just report
// that there are no changes.
func checkMatched(wanted, known []string) error {
	for _, address := range wanted {
		if !slices.ContainsFunc(known, func(k string) bool {
			return k == address || strings.HasPrefix(k, address+".") || strings.HasPrefix(k, address+"[")
		}) {
			return fmt.Errorf("%s is neither in the stack's state nor in its plan.%s",
				address, suggest.OrList(address, slices.Compact(slices.Sorted(slices.Values(known))), "addresses"))
		}
	}
	return nil
}
