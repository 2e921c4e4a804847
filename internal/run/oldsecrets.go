package run

import (
	"context"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/plan"
	"github.com/corbel-iac/corbel/internal/value"
)

// A secret that is being replaced is in no setting any more, but the tool's state
// still has it, and a plan shows that as "before". There are two ways to know it.

// learnOldSecrets takes the secrets of earlier applies from the ledger. They are
// carried along until a whole apply has succeeded.
func (t *turn) learnOldSecrets(ctx context.Context) error {
	if t.record == nil {
		return nil
	}
	t.retired = slices.Clone(t.record.Retired)
	if t.record.Digest.Settings != t.p.digest.Settings {
		old, err := t.Ledger.Stack(ctx, t.record.ID)
		if err != nil {
			return err
		} else if old != nil {
			t.retired = slices.Concat(t.retired, secretTexts(old.Settings.Value), secretTexts(old.Env.Value))
		}
	}
	slices.Sort(t.retired)
	t.retired = slices.Compact(t.retired)
	for _, text := range t.retired {
		t.secrets().Add(text)
	}
	return nil
}

func secretTexts(v cty.Value) (texts []string) {
	value.Leaves(v, func(leaf cty.Value) {
		if text, ok := value.Text(leaf); ok && leaf.HasMark(value.Sensitive) {
			texts = append(texts, text)
		}
	})
	return texts
}

// learnReplaced needs no ledger: what a secret takes the place of was one too.
func (r *Runner) learnReplaced(p *plan.Plan) {
	var walk func(before, after cty.Value)
	walk = func(before, after cty.Value) {
		switch {
		case !value.IsSensitive(after) || before == cty.NilVal:
		case value.IsMap(after):
			was := value.Fields(before)
			for key, field := range value.Fields(after) {
				walk(was[key], field)
			}
		case value.IsList(after):
			was := value.Elements(before)
			for i, e := range value.Elements(after) {
				if i < len(was) {
					walk(was[i], e)
				}
			}
		default:
			// An engine may put a stand-in where it cannot see a secret.
			if text, _ := value.Text(before); !before.HasMark(value.Sensitive) && !value.Same(before, after) {
				r.secrets().Add(text)
			}
		}
	}
	for _, c := range p.Changes {
		walk(c.Before.Value, r.secrets().Mark(c.After.Value))
	}
}
