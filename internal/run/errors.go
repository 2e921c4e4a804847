package run

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/corbel-iac/corbel/internal/abridge"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/plan"
)

// statusOf returns the status of a stack whose turn ended with an error.
func statusOf(ctx context.Context, err error) plan.Status {
	_, held := errors.AsType[*engine.HeldError](err)
	switch {
	case errors.Is(err, engine.ErrUnknownOutcome):
		return plan.Unknown
	case held:
		return plan.Held
	case ctx.Err() != nil:
		return plan.Interrupted
	}
	return plan.Failed
}

// Message is an error as the user sees it: faults with their place, a line each.
func Message(err error) string {
	diags, ok := errors.AsType[hcl.Diagnostics](err)
	if !ok {
		return err.Error()
	}
	text := ""
	for _, d := range diags {
		if text != "" {
			text += "\n"
		}
		if d.Subject != nil {
			text += fmt.Sprintf("%s:%d: ", d.Subject.Filename, d.Subject.Start.Line)
		}
		text += d.Summary + ". " + d.Detail
	}
	return text
}

// describe is Message with every known secret masked.
func (r *Runner) describe(err error) string { return r.secrets().Scrub(Message(err)) }

// listed joins the first few of some texts.
func listed(texts []string, separator string) string {
	return strings.Join(abridge.List(texts, 10), separator)
}
