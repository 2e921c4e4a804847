package api

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/clock"
	"github.com/corbel-iac/corbel/internal/event"
)

// Client calls a server.
type Client struct {
	// URL is the server's, without Prefix.
	URL   string
	Token string
	// Patience is how long to go on trying a server that has been reached before.
	Patience time.Duration
}

// silencePatience is several of a stream's keep-alives.
const silencePatience = time.Minute

// client follows no redirect, which would turn a POST into a GET.
var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (c *Client) send(ctx context.Context, method, path string, header http.Header, body any) (*http.Response, error) {
	var content io.Reader
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		content = bytes.NewReader(data)
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+Prefix+path, content)
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := client.Do(request)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	refusal := &Error{}
	if json.NewDecoder(io.LimitReader(response.Body, MaxBodyBytes)).Decode(refusal) != nil || refusal.Detail == "" {
		refusal.Detail = fmt.Sprintf("%s answered %s; check that it is the address of a corbel server",
			request.URL.Redacted(), response.Status)
	}
	refusal.Status = response.StatusCode
	return nil, refusal
}

func (c *Client) call(ctx context.Context, method, path string, header http.Header, body, into any) error {
	response, err := c.send(ctx, method, path, header, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if into == nil {
		return nil
	}
	if err := json.NewDecoder(response.Body).Decode(into); err != nil {
		return fmt.Errorf("the answer of %s is not corbel's: %w", response.Request.URL.Redacted(), err)
	}
	return nil
}

// Call makes one request of a route, and decodes its answer unless into is nil.
func (c *Client) Call(ctx context.Context, method, path string, body, into any) error {
	return c.call(ctx, method, path, nil, body, into)
}

// Retry calls f again while it fails in a way that a restart of the server, or of
// its database, would explain.
func (c *Client) Retry(ctx context.Context, f func() error) error {
	deadline := time.Now().Add(c.Patience)
	for {
		err := f()
		if !mayPass(err) || time.Now().After(deadline) {
			return err
		}
		if clock.Sleep(ctx, 300*time.Millisecond) != nil {
			return err
		}
	}
}

// mayPass reports whether an error is that of a server, or a database, that is away.
func mayPass(err error) bool {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Status >= http.StatusBadGateway
	}
	return err != nil
}

// DeploymentPath is the path of a deployment's routes.
func DeploymentPath(name string) string { return "/deployments/" + url.PathEscape(name) }

// RunPath is the path of a run's routes.
func RunPath(id string) string { return "/runs/" + url.PathEscape(id) }

// Start starts one run, however often the request has to be sent.
func (c *Client) Start(ctx context.Context, deployment string, request RunRequest) (*Run, error) {
	run, header := &Run{}, http.Header{"Idempotency-Key": {rand.Text()}}
	return run, c.Retry(ctx, func() error {
		return c.call(ctx, http.MethodPost, DeploymentPath(deployment)+"/runs", header, request, run)
	})
}

// Run returns a run as it stands.
func (c *Client) Run(ctx context.Context, id string) (*Run, error) {
	run := &Run{}
	return run, c.Retry(ctx, func() error { return c.Call(ctx, http.MethodGet, RunPath(id), nil, run) })
}

// Follow hands each event of a run to a sink, once and in order, up to the summary.
// It connects again whenever the stream is cut.
func (c *Client) Follow(ctx context.Context, id string, sink event.Sink) error {
	var last event.Event
	for last.Type != event.Ended {
		err := c.Retry(ctx, func() error {
			heard, err := c.stream(ctx, id, &last, sink)
			if heard && ctx.Err() == nil {
				return nil // and so patience starts anew
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// stream reads one connection to its end. heard is true if the server sent anything.
func (c *Client) stream(ctx context.Context, id string, last *event.Event, sink event.Sink) (heard bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(silencePatience, cancel)
	defer silence.Stop()
	header := http.Header{"Last-Event-Id": {strconv.FormatInt(last.Seq, 10)}}
	response, err := c.send(ctx, http.MethodGet, RunPath(id)+"/events", header, nil)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	for lines := bufio.NewReader(response.Body); last.Type != event.Ended; heard = true {
		silence.Reset(silencePatience)
		line, err := lines.ReadBytes('\n')
		silence.Stop()
		if err != nil {
			return heard, fmt.Errorf("the server's stream of events was cut: %w", err)
		}
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			var e event.Event
			if err := json.Unmarshal(data, &e); err != nil {
				return false, Refuse(http.StatusBadRequest,
					"the server sent an event that this corbel cannot read: %v", err)
			}
			*last = e
			sink.Handle(e)
		}
	}
	return true, nil
}
