package engine

import (
	"github.com/zclconf/go-cty/cty"
)

// Hosting is what a server changes for the stacks of a deployment. There the
// checkout lasts for one call, and the next call may be on another machine.
type Hosting struct {
	// Defaults holds settings by kind and then by name. An engine reads one with
	// Stack.HostDefault. They are no part of a stack's stored settings or its digest.
	Defaults map[string]map[string]cty.Value
	// Database returns the place for a stack's default state. It is nil if that
	// is still Session.StateDir.
	Database func(Identity) (Database, error)
	// RunApplies is true in a run that was asked to apply or destroy. Only then may an engine finish
	// what an earlier apply left undone, such as saving its state.
	RunApplies bool
	// AllowRepo refuses a git URL that may not be fetched.
	AllowRepo func(url string) error
}

// Database is one stack's own schema in PostgreSQL. The stack's tool may make
// tables in it.
type Database struct {
	// URL signs in as a role that reaches this schema alone.
	URL    string `json:"url"`
	Schema string `json:"schema"`
	// Passphrase is for a tool that encrypts its state, and never changes.
	Passphrase string `json:"passphrase"`
}

// HostDefault returns the value that the server gives a setting which the stack's
// block leaves unset. It takes the place of whatever the stack's source files say
// on the matter. A null value asks for corbel's own default in place of theirs.
func (s *Stack) HostDefault(setting string) (v cty.Value, given bool) {
	if s.Hosting == nil {
		return cty.NilVal, false
	}
	v, given = s.Hosting.Defaults[s.Kind][setting]
	return v, given
}

// Database returns the place for the stack's default state, or nil if that is
// on this machine's disk.
func (s *Stack) Database() (*Database, error) {
	if s.Hosting == nil || s.Hosting.Database == nil {
		return nil, nil
	}
	db, err := s.Hosting.Database(s.Identity)
	return &db, err
}

// CheckLocalState refuses, on a server, a setting that puts state in a file.
func (s *Stack) CheckLocalState(setting ...string) error {
	if s.Hosting == nil {
		return nil
	}
	return s.Errorf(setting, "State on one worker's disk",
		"%s would keep its state in a file that no other worker has, and that may go with the checkout. Give it a shared location or, if its kind has a default, none.",
		s.Address)
}
