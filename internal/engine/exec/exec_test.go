package exec_test

import (
	"testing"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/engine/enginetest"
	"github.com/corbel-iac/corbel/internal/engine/exec"
)

func TestContract(t *testing.T) {
	enginetest.Contract(t, enginetest.Subject{
		New: func(t *testing.T) *enginetest.Harness {
			h := enginetest.New(t, exec.Engine{})
			h.Body = `
				apply   = ["sh", "-c", "cp \"$CORBEL_INPUTS\" \"$CORBEL_OUTPUTS\""]
				destroy = ["true"]
				inputs  = { text = var.text, secret = var.secret }`
			return h
		},
		Echo:      func(outputs cty.Value) cty.Value { return outputs.GetAttr("text") },
		Stateless: true,
	})
}
