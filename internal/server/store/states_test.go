package store

import (
	"log/slog"
	"os"
	"testing"

	"github.com/corbel-iac/corbel/internal/engine"
	"github.com/corbel-iac/corbel/internal/secret"
)

func TestStateNamesNeverChange(t *testing.T) {
	const released = "../../../e2e/server/testdata/released/1"
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(released+"/data")); err != nil {
		t.Fatal(err)
	}
	s, err := Open(t.Context(), Options{Dir: dir, Keys: &secret.Keyring{File: released + "/test-key.txt"}, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	want := stateNames{"corbel_shop_main_prod_network_e99ff9a90f", "corbel_4ed3ea413cde026ed7f5fcb0", "9c77f99891c5deb2284b45e933cce4e9b2914ef9", "c8786622d887af4db3c333efb4b476276454509a"}
	if got := s.stateNames(engine.Identity{Deployment: "shop", Project: "main", ID: "prod/network"}); got != want {
		t.Errorf("got %#v", got)
	}
}
