package routes

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"
)

type requestMetrics struct {
	set     *metrics.Set
	streams atomic.Int64
}

func newRequestMetrics() *requestMetrics {
	m := &requestMetrics{set: metrics.NewSet()}
	metrics.ExposeMetadata(true)
	m.set.NewGauge("corbel_event_streams", func() float64 { return float64(m.streams.Load()) })
	return m
}

type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// observed counts and logs each request. A metric's labels name the route, and so
// no deployment: /metrics needs no token.
func (s *server) observed(routes *http.ServeMux, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		started := time.Now()
		who := &caller{}
		answered := &recorder{w, http.StatusOK}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		next.ServeHTTP(answered, r.WithContext(context.WithValue(r.Context(), callerKey{}, who)))
		_, pattern := routes.Handler(r)
		label := fmt.Sprintf("route=%q", cmp.Or(pattern, "none"))
		counter := fmt.Sprintf(`corbel_http_requests_total{%s,code="%d"}`, label, answered.status)
		histogram := "corbel_http_request_duration_seconds{" + label + "}"
		s.metrics.set.GetOrCreateCounter(counter).Inc()
		s.metrics.set.GetOrCreatePrometheusHistogram(histogram).UpdateDuration(started)
		level := slog.LevelInfo
		if r.Method == http.MethodGet && answered.status < http.StatusBadRequest {
			level = slog.LevelDebug
		}
		s.Log.Log(r.Context(), level, "request", "method", r.Method, "path", r.URL.Path, "status", answered.status,
			"seconds", time.Since(started).Seconds(), "token", who.ID, "client", r.RemoteAddr)
	})
}

// serveMetrics writes this process's metrics, and the counts of the whole installation.
func (s *server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	counts := metrics.NewSet()
	gauge := func(n int, format string, labels ...any) {
		counts.NewGauge(fmt.Sprintf(format, labels...), func() float64 { return float64(n) })
	}
	if census, err := s.Admin.Census(ctx); err != nil {
		gauge(0, "corbel_database_up")
	} else {
		gauge(1, "corbel_database_up")
		gauge(census.Deployments, "corbel_deployments")
		gauge(census.Workers, "corbel_workers")
		gauge(census.Queued, `corbel_jobs{state="queued"}`)
		gauge(census.Running, `corbel_jobs{state="running"}`)
		for _, runs := range census.Runs {
			gauge(runs.Count, "corbel_runs{action=%q,status=%q}", runs.Action, runs.Status)
		}
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	counts.WritePrometheus(w)
	s.metrics.set.WritePrometheus(w)
	metrics.WriteProcessMetrics(w)
}
