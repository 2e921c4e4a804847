package composition

import (
	"context"

	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/kube"
	"github.com/corbel-iac/corbel/internal/kube/manifest"
)

// Render returns what the script makes when nothing exists, with each unknown
// field saying what it waits for. It needs no cluster.
func (Engine) Render(ctx context.Context, s *engine.Session) ([]engine.Document, error) {
	where := struct {
		Namespace string `corbel:"namespace"`
	}{"default"}
	if err := s.Stack.Decode(&where); err != nil {
		return nil, err
	}
	c, err := newComposer(s, &kube.Set{Namespace: where.Namespace}, &record{})
	if err != nil {
		return nil, err
	}
	d := &draft{}
	d.Response, err = c.run(ctx, &c.runner, nil)
	if err != nil {
		return nil, err
	}
	var documents []manifest.Fields
	for _, name := range d.names() {
		fields := d.Resources[name].Fields
		if fields == nil {
			fields = pythonic.FillUnknowns(d.Resources[name].Draft, func(source pythonic.Origin) any {
				return "(waits for " + source.String() + ")"
			})
		}
		o := c.object(name, fields)
		sensitive := kube.SensitivePaths(kube.RefOf(o.Fields).ID, o.Sensitive)
		documents = append(documents, manifest.Redacted(o.Fields, sensitive))
	}
	text, err := manifest.YAML(documents...)
	return []engine.Document{{Name: "resources.yaml", Content: text}}, err
}
