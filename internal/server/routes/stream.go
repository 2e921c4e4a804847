package routes

import (
	"bufio"
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/corbel-iac/corbel/internal/server/api"
)

const (
	// keepAliveEvery is within what proxies allow an idle connection. A stream's
	// token is checked again as often.
	keepAliveEvery = 15 * time.Second
	// stallPatience is how long a client may take nothing before it is dropped.
	stallPatience = 2 * time.Minute
)

type inFollow struct {
	InRun
	Last  int64 `header:"Last-Event-ID" minimum:"0" doc:"Start after the event with this seq."`
	After int64 `query:"after" minimum:"0" doc:"The same, for a client that cannot set headers."`
}

// follow sends each event with its seq as its id. A stream that ends before the
// summary was cut, and is to be resumed.
func (s *server) follow(ctx context.Context, in *inFollow) (*huma.StreamResponse, error) {
	return &huma.StreamResponse{Body: func(request huma.Context) {
		_, w := humago.Unwrap(request)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("X-Accel-Buffering", "no")
		control := http.NewResponseController(w)
		out := bufio.NewWriterSize(w, 16<<10)
		checked := time.Now()
		if control.Flush() != nil {
			return
		}
		s.metrics.streams.Add(1)
		defer s.metrics.streams.Add(-1)
		err := s.Backend.Follow(ctx, in.ID, max(in.Last, in.After), keepAliveEvery, func(events []api.Logged) error {
			if time.Since(checked) >= keepAliveEvery {
				checked = time.Now()
				if _, err := callerOf(ctx).check(ctx); err != nil && !s.Backend.Unavailable(err) {
					return err
				}
			}
			_ = control.SetWriteDeadline(time.Now().Add(stallPatience)) // without one, TCP gives up in the end
			// The writer keeps its first error for Flush.
			if len(events) == 0 {
				_, _ = out.WriteString(": waiting\n\n")
			}
			for _, e := range events {
				_, _ = out.WriteString("id: " + strconv.FormatInt(e.Seq, 10) + "\ndata: ")
				_, _ = out.Write(e.JSON)
				_, _ = out.WriteString("\n\n")
			}
			if err := out.Flush(); err != nil {
				return err
			}
			defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
			return control.Flush()
		})
		if err != nil && ctx.Err() == nil {
			s.Log.Info("event stream cut", "run", in.ID, "error", err)
		}
	}}, nil
}
