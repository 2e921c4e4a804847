package job

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/corbel-iac/corbel/internal/secret"
	"github.com/corbel-iac/corbel/internal/server/api"
)

// minMasked keeps values such as "true" from being masked all over a log.
const minMasked = 8

// Mask tells a scrubber of what may be secret in a deployment's write-only settings,
// though nothing marks it so: its env, and the queries of its backend's URLs. A region
// or a zone is no secret, and is part of too many names to be masked.
func Mask(secrets *secret.Scrubber, s api.Settings) {
	add := func(text string) {
		if len(text) >= minMasked {
			secrets.Add(text)
		}
	}
	for name, text := range s.Env {
		if !strings.HasSuffix("_"+name, "_REGION") && !strings.HasSuffix("_"+name, "_ZONE") {
			add(text)
		}
	}
	if s.Backend == nil {
		return
	}
	for _, argument := range s.Backend.Config {
		var text string
		_ = json.Unmarshal(argument, &text) // what is not text is no URL
		if u, err := url.Parse(text); err == nil && u.Host != "" {
			password, _ := u.User.Password()
			add(password)
			add(u.RawQuery)
		}
	}
}
