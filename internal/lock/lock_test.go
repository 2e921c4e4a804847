package lock

import (
	"errors"
	"os/exec"
	"testing"
)

func TestOnlyALiveHolderKeepsALock(t *testing.T) {
	gone := exec.Command("true")
	if err := gone.Run(); err != nil {
		t.Fatal(err)
	}
	dir := Dir(t.TempDir())
	first, err := dir.Acquire("a", Me("apply"))
	if err != nil {
		t.Fatal(err)
	}
	_, err = dir.Acquire("a", Me("plan"))
	if held, ok := errors.AsType[*HeldError](err); !ok || held.Holder.Command != "apply" {
		t.Fatalf("a second taker gets %v", err)
	}
	if dir.IfFree("a", func() { t.Error("a held lock was swept") }) == nil {
		t.Error("IfFree reports a held lock as free")
	}
	// The file stays open, as in a daemon that a tool of a killed corbel started.
	first.holder.PID = gone.Process.Pid
	first.Started(gone.Process.Pid, "tool")
	second, err := dir.Acquire("a", Me("plan"))
	if err != nil {
		t.Fatalf("a daemon keeps the lock: %v", err)
	}
	second.Release()
	first.file.Close()
}
