package worker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/abridge"
	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/server/store"
	"github.com/corbel-iac/corbel/internal/source"
)

// archive is the files of one commit.
type archive struct {
	url, commit string
	data        []byte
}

func (a *archive) isOf(pinned store.Pinned) bool {
	return a != nil && a.url == pinned.Settings.GitURL && a.commit == pinned.Commit
}

// source returns the run's files. Only the turn that prepares it fetches them, so
// no other needs the repository, or a worker that can reach it.
func (s *supervisor) source(ctx context.Context) (data []byte, err error) {
	pinned := &s.lease.Spec.Pinned
	if last := s.worker.last.Load(); last.isOf(*pinned) && !s.lease.Prepares() {
		return last.data, nil
	}
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	go func() {
		s.stops.beyond(0)
		cancel()
	}()
	remote := git.Remote{URL: pinned.Settings.GitURL, Prefixes: s.repos()}
	if pinned.Commit == "" {
		pinned.Commit, err = remote.Pin(ctx, pinned.Settings.Ref)
		if err != nil {
			return nil, err
		}
	}
	err = s.persist(func(ctx context.Context) error {
		data, err = s.worker.Store.Source(ctx, *pinned)
		return err
	})
	if err == nil && data == nil {
		data, err = s.fetch(ctx, remote)
	}
	if err == nil {
		s.worker.last.Store(&archive{pinned.Settings.GitURL, pinned.Commit, data})
	}
	return data, err
}

func (s *supervisor) fetch(ctx context.Context, remote git.Remote) ([]byte, error) {
	pinned := s.lease.Spec.Pinned
	dir, err := s.worker.fetchDir()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := remote.CheckOut(ctx, pinned.Commit, dir); err != nil {
		return nil, err
	}
	data, leftOut, err := source.Pack(dir)
	if err != nil {
		return nil, err
	}
	return data, s.persist(func(ctx context.Context) error {
		if err := s.worker.Store.PutSource(ctx, pinned, data); err != nil || len(leftOut) == 0 {
			return err
		}
		names := strings.Join(abridge.List(leftOut, 10), ", ")
		text := "These links lead outside the repository or to nothing, and are left out: " + names + "."
		return s.lease.Emit(ctx, []event.Event{{Type: event.Warning, Message: text}})
	})
}

// fetchDir makes a folder for one fetch, and removes those that a crash left.
func (w *Worker) fetchDir() (string, error) {
	parent := filepath.Join(w.Dir, "fetch")
	err := os.MkdirAll(parent, 0o700)
	left, _ := os.ReadDir(parent)
	for _, entry := range left {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > 2*prepareTimeout {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name())) // the next fetch tries again
		}
	}
	dir, errMake := os.MkdirTemp(parent, "")
	return dir, errors.Join(err, errMake)
}
