package view

import "log/slog"

// FunctionLog returns the function's log, on standard error: a JSON object a
// line for a server, and text for a command that a person runs.
func (v *View) FunctionLog(level slog.Level, structured bool) *slog.Logger {
	if structured {
		return slog.New(slog.NewJSONHandler(v.Err, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(v.Err, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			switch a.Key {
			case slog.TimeKey, "apiVersion", "kind", "name", "tag", "step":
				return slog.Attr{}
			}
			return a
		},
	}))
}

// Rendering prints rendered objects, which are given both as data and as YAML,
// and then notes on standard error.
func (v *View) Rendering(objects any, yaml []byte, notes []string) {
	if v.JSON {
		v.Encode(objects)
	} else {
		v.Write(append([]byte("---\n"), yaml...))
	}
	for _, note := range notes {
		v.Note("%s", printable(note))
	}
}
