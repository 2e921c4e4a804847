package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/internal/event"
	"github.com/corbel-iac/corbel/internal/git"
	"github.com/corbel-iac/corbel/internal/source"
)

// archive is the files of one commit.
type archive struct {
	url, commit string
	data        []byte
}

// source returns the run's files. Only the turn that prepares it fetches them, so
// no other needs the repository, or a worker that can reach it.
func (t *turn) source(ctx context.Context) (data []byte, err error) {
	pinned := &t.lease.Terms.Pinned
	if last := t.last.Load(); last != nil && !t.lease.Prepares() && last.url == pinned.Settings.GitURL && last.commit == pinned.Commit {
		return last.data, nil
	}
	ctx, cancel := context.WithTimeout(ctx, prepareTimeout)
	defer cancel()
	go func() {
		t.stops.beyond(0)
		cancel()
	}()
	remote := git.Remote{URL: pinned.Settings.GitURL, Prefixes: t.repos()}
	if pinned.Commit == "" {
		if pinned.Commit, err = remote.Pin(ctx, pinned.Settings.Ref); err != nil {
			return nil, err
		}
	}
	err = t.persist(func(ctx context.Context) error {
		data, err = t.Store.Source(ctx, *pinned)
		return err
	})
	if err == nil && data == nil {
		data, err = t.fetch(ctx, remote)
	}
	if err == nil {
		t.last.Store(&archive{pinned.Settings.GitURL, pinned.Commit, data})
	}
	return data, err
}

func (t *turn) fetch(ctx context.Context, remote git.Remote) ([]byte, error) {
	pinned := t.lease.Terms.Pinned
	dir, err := t.fetchDir()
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
	return data, t.persist(func(ctx context.Context) error {
		if err := t.Store.PutSource(ctx, pinned, data); err != nil || len(leftOut) == 0 {
			return err
		}
		text := fmt.Sprintf("These links lead outside the repository or to nothing, and are left out: %s.", strings.Join(leftOut[:min(len(leftOut), 10)], ", "))
		return t.lease.Emit(ctx, []event.Event{{Type: event.Warning, Message: text}})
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
