package source

import (
	"errors"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// settledBaseline returns that of a new folder with some files, once it relies on every folder's time.
func settledBaseline(t *testing.T, names ...string) *Baseline {
	top := t.TempDir()
	for _, name := range names {
		check(t, testenv.WriteFile(filepath.Join(top, name), "text"))
	}
	b, err := NewBaseline(top)
	check(t, err)
	testenv.Eventually(t, "the folders to settle", func() bool {
		found, err := b.differences()
		if err != nil || len(found) > 0 {
			t.Fatalf("an untouched folder differs in %v: %v", found, err)
		}
		return !slices.ContainsFunc(b.nodes, func(n node) bool { return n.changed == 0 })
	})
	return b
}

func TestEachDifferenceIsFoundEveryTime(t *testing.T) {
	b := settledBaseline(t, "a/deep/f", "a.txt", "b/f", "c/f", "gone/f", "linked/f", "mode/f")
	at := func(name string) string { return filepath.Join(b.top, name) }
	check(t, errors.Join(
		testenv.WriteFile(at("a/deep/new/f"), "text"),
		// The two files have one size, and are likely to have one time.
		os.Rename(at("b"), at("x")), os.Rename(at("c"), at("b")), os.Rename(at("x"), at("c")),
		os.RemoveAll(at("gone")),
		os.Rename(at("linked"), at("moved")), os.Symlink("moved", at("linked")),
		os.Chmod(at("mode"), 0o777),
	))
	want := []difference{
		{"moved", added}, {"a/deep/new", added}, {"b/f", replaced}, {"c/f", replaced},
		{"gone", removed}, {"linked", replaced}, {"mode", otherMode},
	}
	for range 2 {
		if found, err := b.differences(); err != nil || !slices.Equal(found, want) {
			t.Errorf("got %v, want %v: %v", found, want, err)
		}
	}
}

func TestAStoredBaselineIsWholeOrRefused(t *testing.T) {
	b := settledBaseline(t, "dir/é \n", "file")
	data := b.encode()
	if got := decodeBaseline(data, b.top); got == nil || !slices.Equal(got.nodes, b.nodes) {
		t.Fatalf("got %+v, want %+v", got, b)
	}
	for i := range data {
		damaged := slices.Clone(data)
		damaged[i] ^= 0x80
		if decodeBaseline(data[:i], b.top) != nil || decodeBaseline(damaged, b.top) != nil {
			t.Fatalf("damage at byte %d went unseen", i)
		}
		// Even with a checksum that fits, nothing panics.
		body := damaged[:len(data)-checksumBytes]
		if odd := decodeBaseline(byteOrder.AppendUint32(body, crc32.ChecksumIEEE(body)), b.top); odd != nil {
			_, _ = odd.differences()
		}
	}
}

func TestReplayRepeatsChanges(t *testing.T) {
	sh := func(dir, script string) string {
		t.Helper()
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}
	const commit = `mkdir -p dir/sub kept; echo 1 > dir/sub/f; echo 2 > file; echo 3 > kept/f; ln -s kept link`
	const list = `find . | sort | while read -r f; do echo "$f $(ls -ld $f | cut -c1-10) $(readlink $f) $(cat $f 2>/dev/null)"; done`
	for _, change := range []string{
		`echo longer > kept/f; mkdir -p new/empty; echo key > new/key; chmod 600 new/key; chmod +x file`,
		`rm -r dir file link`,
		`echo deep > dir/sub/new; mv kept/f kept/g`,
		`sleep 0.02; echo 9 > new; touch -r file new; cp -p new file; rm new`,
		`rm -r dir; echo now > dir; rm file; mkdir file; echo in > file/f`,
		`rm -r dir; ln -s kept dir; rm link; mkdir link; echo own > link/f; ln -s /nowhere out`,
	} {
		first, second := t.TempDir(), t.TempDir()
		sh(first, commit+"; sleep 0.05") // so that its folders are old enough not to be listed again
		sh(second, commit)
		b, err := NewBaseline(first)
		if err != nil {
			t.Fatal(err)
		} else if none, err := b.Changes(); none != nil || err != nil {
			t.Fatalf("an untouched folder has %d bytes of changes: %v", len(none), err)
		}
		sh(first, change)
		changes, err := b.Changes()
		if err == nil {
			err = Replay(changes, second)
		}
		if want, got := sh(first, list), sh(second, list); err != nil || got != want {
			t.Errorf("%s: %v\ngot:\n%swant:\n%s", change, err, got, want)
		}
	}
}
