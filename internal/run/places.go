package run

import (
	"errors"
	"fmt"
	"sync"

	"github.com/corbel-iac/corbel/internal/addr"
	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/ledger"
)

// places knows which stack lives at each exclusive location, such as a state file. It is
// safe for concurrent use.
type places struct {
	// host is nil outside a server.
	host *Host

	mu        sync.Mutex
	occupants map[string]addr.Stack
}

// note takes in the locations that were found before the run began.
func (p *places) note(f *findings) {
	for location, nodes := range f.locations {
		p.settle(location, nodes[0].Address)
	}
}

// settle gives a location to a stack unless one has it already, and returns who has it.
func (p *places) settle(location string, a addr.Stack) addr.Stack {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.occupants == nil {
		p.occupants = map[string]addr.Stack{}
	}
	if _, taken := p.occupants[location]; !taken {
		p.occupants[location] = a
	}
	return p.occupants[location]
}

// occupant returns the stack at a location, or the zero address.
func (p *places) occupant(location string) addr.Stack {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.occupants[location]
}

// reserve gives a location to a stack, and refuses one that another stack has.
func (p *places) reserve(location string, a addr.Stack) error {
	if other := p.settle(location, a); other != a {
		return errors.New(clash(other, a, location))
	}
	if p.host != nil {
		return p.host.ReservePlace(location)
	}
	return nil
}

func clash(a, b addr.Stack, location string) string {
	return fmt.Sprintf("%s and %s both live at %s, so each would destroy what the other made. "+
		"Give each a state location, or a name, of its own.", a, b, location)
}

// checkPlace refuses a stack whose id or location another has, where that could not be
// told before the run.
func (c checker) checkPlace(stack *prepared, record *ledger.Record) error {
	if c.options.Orphans {
		return c.checkOrphanPlace(stack.target)
	}
	if record != nil && record.Kind != c.node.Kind {
		return engine.Held("the stack's id was applied as a stack of the kind %s; "+
			"remove that with `corbel destroy --orphans %s`, drop its record with `corbel forget %[2]s`, "+
			"or give this stack another id", record.Kind, c.node.Address)
	}
	if !stack.target.Exclusive {
		return nil
	}
	return c.places.reserve(stack.target.Location, c.node.Address)
}

// checkOrphanPlace refuses to destroy an orphan where a configured stack now lives.
func (c checker) checkOrphanPlace(target engine.Target) error {
	if !target.Exclusive {
		return nil
	}
	occupant := c.places.occupant(target.Location)
	for _, record := range c.recorded.byID {
		if record.Target == target && !c.recorded.orphans.has(record) {
			occupant = record.Address
		}
	}
	if occupant.IsZero() {
		return nil
	}
	return engine.Held("the configured stack %s now lives at %s, so destroying the orphan would destroy that; "+
		"`corbel forget %s` drops the old record", occupant, target.Location, c.node.Address)
}
