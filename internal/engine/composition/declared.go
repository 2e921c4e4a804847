package composition

import (
	"context"
	"maps"
	"slices"

	"github.com/zclconf/go-cty/cty"

	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube"
	"github.com/corbel-iac/corbel/internal/kube/cluster"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
	"github.com/corbel-iac/corbel/internal/value"
)

// Declared names the objects that the stack's script makes.
func (Engine) Declared(ctx context.Context, s *engine.Session, place engine.Place) engine.Declaration {
	return cluster.Declared(ctx, s, place, func(set *kube.Set) []kube.ID { return composedObjects(ctx, s, set) })
}

// composedObjects runs the script on nothing, and then on those of its objects that
// exist, whoever owns them, for as long as that makes it name more.
func composedObjects(ctx context.Context, s *engine.Session, set *kube.Set) []kube.ID {
	st, session := *s.Stack, *s
	st.Settings = value.Store(value.KnownPart(st.Settings.Value))
	session.Stack = &st
	c, err := newComposer(&session, set, &record{})
	if err != nil {
		return nil
	}
	c.required = map[string][]manifest.Fields{}
	quiet := pythonic.Runner{Path: c.runner.Path}
	ids := map[kube.ID]bool{}
	observed := map[string]manifest.Fields{}
	for round, grew := 0, true; grew && round < maxResends; round++ {
		rsp, err := c.run(ctx, &quiet, observed)
		grew = false
		if err != nil {
			break // a fault there is that stack's to report
		}
		for name, res := range rsp.Resources {
			fields := res.Fields
			if fields == nil {
				fields = pythonic.FillUnknowns(res.Draft, func(pythonic.Origin) any { return cty.DynamicVal })
			}
			if ref := c.identify(ctx, c.object(name, fields)); !ids[ref.ID] {
				ids[ref.ID] = true
				if live, _ := set.Client.Get(ctx, ref); live != nil {
					c.learnSecret(live)
					observed[name], grew = live, true
				}
			}
		}
	}
	return slices.Collect(maps.Keys(ids))
}
