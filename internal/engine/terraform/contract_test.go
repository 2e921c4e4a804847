package terraform_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/engine/terraform"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestContract(t *testing.T) {
	for _, tool := range []string{"tofu", "terraform"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, tool)
			enginetest.Contract(t, enginetest.Subject{
				New: func(t *testing.T) *enginetest.Harness {
					h := enginetest.New(t, terraform.New())
					h.Write("module/main.tf", `
						variable "text" {}
						variable "secret" {}
						resource "terraform_data" "text" { input = var.text }
						resource "terraform_data" "secret" { input = var.secret }
						output "text" { value = terraform_data.text.output }`)
					h.Body = `
						source = "module"
						binary = "` + tool + `"
						inputs = { text = var.text, secret = var.secret }`
					return h
				},
				Echo: func(outputs cty.Value) cty.Value { return outputs.GetAttr("text") },
			})
		})
	}
}
