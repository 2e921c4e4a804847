package view

import "sync"

// SSHResult is how a command ended on one host.
type SSHResult struct {
	Host string `json:"host"`
	// Status is ok, failed, unknown or interrupted.
	Status string `json:"status"`
	// ExitStatus is set if the command ran to its end.
	ExitStatus *int   `json:"exit_status,omitempty"`
	Error      string `json:"error,omitempty"`
}

// SSH prints what `corbel ssh` does. It is safe for concurrent use.
type SSH struct {
	View *View

	mu sync.Mutex
}

// sshEvent is a line of JSON.
type sshEvent struct {
	V     int         `json:"v"`
	Type  string      `json:"type"`
	Host  string      `json:"host,omitempty"`
	Line  *string     `json:"line,omitempty"`
	Hosts []SSHResult `json:"hosts,omitempty"`
}

// Line prints a line of a host's output.
func (s *SSH) Line(host string, stderr bool, line string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.View
	kind, show := "stdout", v.Line
	if stderr {
		kind, show = "stderr", v.Note
	}
	line = v.Secrets.Scrub(line)
	if v.JSON {
		v.Encode(sshEvent{V: 1, Type: kind, Host: host, Line: &line})
	} else {
		show("[%s] %s", host, printable(line))
	}
}

// Note prints a warning, or a line of progress.
func (s *SSH) Note(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.View.Note("%s", printable(s.View.Secrets.Scrub(text)))
}

// Hosts lists the selected hosts.
func (s *SSH) Hosts(names []string) {
	if s.View.JSON {
		s.View.Encode(names)
		return
	}
	for _, name := range names {
		s.View.Line("%s", printable(name))
	}
}

// Summary prints each host on which the command did not succeed, and a count.
func (s *SSH) Summary(results []SSHResult) {
	v := s.View
	ok := 0
	for i, r := range results {
		results[i].Error = v.Secrets.Scrub(r.Error)
	}
	if v.JSON {
		v.Encode(sshEvent{V: 1, Type: "summary", Hosts: results})
		return
	}
	for _, r := range results {
		switch {
		case r.Status == "ok":
			ok++
		case r.ExitStatus != nil:
			v.Note("%s: %s: exit status %d", r.Status, r.Host, *r.ExitStatus)
		default:
			v.Note("%s: %s", r.Status, printable(r.Error))
		}
	}
	v.Note("Succeeded on %d of %s.", ok, plural(len(results), "host"))
}
