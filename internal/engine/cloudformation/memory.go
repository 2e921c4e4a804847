package cloudformation

import (
	"context"
	"encoding/json"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"github.com/corbel-iac/corbel/internal/source"
)

const memoryVersion = 1

// memory holds a digest of the NoEcho parameters that one revision of a stack was given,
// since AWS does not show them. Without it, a plan must make a change set to learn
// whether they have changed.
type memory struct {
	Version  int    `json:"version"`
	StackID  string `json:"stack_id"`
	Revision string `json:"revision"`
	NoEcho   string `json:"no_echo"`
}

func memoryOf(stack *types.Stack, digest string) memory {
	return memory{memoryVersion, aws.ToString(stack.StackId), revision(stack), digest}
}

// noEchoDigest sums up the NoEcho parameters. It is empty if there are none.
func (d *desired) noEchoDigest() string {
	all := d.effective()
	texts := map[string]string{}
	for _, p := range d.template.Parameters() {
		if p.NoEcho {
			texts[p.Name] = all[p.Name]
		}
	}
	if len(texts) == 0 {
		return ""
	}
	text, _ := json.Marshal(texts) // strings always encode
	return source.Hash(text)
}

// holdsNoEcho reports whether the stack is sure to have the values of a digest.
func (c *client) holdsNoEcho(ctx context.Context, stack *types.Stack, digest string) bool {
	if digest == "" {
		return true
	}
	var last memory
	return c.s.Recall(ctx, memoryVersion, &last) == nil && last == memoryOf(stack, digest)
}

// rememberNoEcho records the plan's values, if the stack's latest operation is the plan's.
func (c *client) rememberNoEcho(ctx context.Context, stack *types.Stack, next *payload) {
	created := next.Create != nil && stack.StackStatus == types.StackStatusCreateComplete
	updated := next.ChangeSet != "" && aws.ToString(stack.ChangeSetId) == next.ChangeSet && stack.LastUpdatedTime != nil
	if next.NoEcho == "" || !created && !updated {
		return
	}
	if err := c.s.Remember(ctx, memoryOf(stack, next.NoEcho)); err != nil {
		c.s.Warnf("The NoEcho parameters could not be recorded, so plans will make a change set: %v", err)
	}
}
