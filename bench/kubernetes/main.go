// Command kubernetes times corbel beside kubectl on 500 objects: a first apply
// and a plan with no changes, on loopback and through a proxy that adds 20 ms.
// Run it from the repository's root, with the kubernetes tool set on PATH.
package main

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/corbel-iac/corbel/bench/internal/race"
	"github.com/corbel-iac/corbel/internal/kube/kubetest"
)

const objects = 500

var rounds = flag.Int("rounds", 3, "how many times to run each command")

func main() { race.Main(run) }

type bench struct {
	cluster *kubetest.Cluster
	dir     string
	env     []string
	trials  int
}

func run(dir string, env []string) (err error) {
	b, rounds := bench{dir: dir, env: env}, max(*rounds, 1)
	b.cluster, err = kubetest.Launch()
	if err != nil {
		return err
	}
	defer b.cluster.Stop()
	slow, err := startProxy(strings.TrimPrefix(b.cluster.URL, "https://"), 20*time.Millisecond)
	if err != nil {
		return err
	}
	defer slow.Close()
	fmt.Printf("%d objects, median of %d\n%-30s %8s %8s %8s\n", objects, rounds, "", "corbel", "kubectl", "speed-up")
	for _, route := range [][2]string{{"loopback", b.cluster.URL}, {"20 ms added", "https://" + slow.Addr().String()}} {
		var times [2][2][]float64 // by task, then contender
		for range rounds {
			for who, commands := range [][2][]string{
				{{"corbel", "apply", "--yes"}, {"corbel", "plan", "--detailed-exitcode"}},
				{
					{"kubectl", "apply", "--server-side", "-f", "objects.yaml"},
					{"kubectl", "diff", "--server-side", "-f", "objects.yaml"},
				},
			} {
				took, err := b.trial(route[1], commands)
				if err != nil {
					return err
				}
				times[0][who] = append(times[0][who], took[0])
				times[1][who] = append(times[1][who], took[1])
			}
		}
		for task, name := range []string{"first apply", "no-change plan"} {
			ours := median(times[task][0])
			theirs := median(times[task][1])
			fmt.Printf("%-30s %7.2fs %7.2fs %7.1fx\n", name+", "+route[0], ours, theirs, theirs/ours)
		}
	}
	return nil
}

// trial runs an apply and then a plan in a new project and namespace. Both
// planners exit with 0 only if the apply left nothing to do.
func (b *bench) trial(server string, commands [2][]string) (seconds [2]float64, err error) {
	b.trials++
	name := fmt.Sprint("bench-", b.trials)
	dir := filepath.Join(b.dir, name)
	namespace := `{"metadata": {"name": "` + name + `"}}`
	code, _, err := b.cluster.Request(http.MethodPost, "/api/v1/namespaces", "application/json", namespace)
	if err != nil || code != http.StatusCreated {
		return seconds, errors.Join(err, fmt.Errorf("making the namespace %s: status %d", name, code))
	}
	var manifests strings.Builder
	for i := range objects {
		fmt.Fprintf(&manifests, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d, namespace: %s}\ndata: {index: \"%[1]d\"}\n", i, name)
	}
	err = os.Mkdir(dir, 0o700)
	for file, text := range map[string]string{
		"objects.yaml": manifests.String(),
		"kubeconfig":   strings.Replace(b.cluster.Kubeconfig(kubetest.AdminToken), b.cluster.URL, server, 1),
		"corbel.hcl":   "project \"" + name + "\" {}\nstack \"kubernetes\" \"app\" {\n  context = \"test\"\n  files = [\"objects.yaml\"]\n}\n",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	if err != nil {
		return seconds, err
	}
	env := append(slices.Clip(b.env), "KUBECONFIG="+filepath.Join(dir, "kubeconfig"))
	for i, argv := range commands {
		start := time.Now()
		if _, err := race.Command(dir, env, "", argv...); err != nil {
			return seconds, err
		}
		seconds[i] = time.Since(start).Seconds()
	}
	return seconds, nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
