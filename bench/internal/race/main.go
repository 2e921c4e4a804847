package race

import (
	"flag"
	"log"
	"os"

	"github.com/corbel-iac/corbel/internal/testenv"
)

// Main parses the flags and runs a benchmark, with a folder that is then removed
// and an environment that keeps the tools on loopback. corbel is the one on PATH.
func Main(benchmark func(dir string, env []string) error) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "corbel-bench-")
	if err != nil {
		log.Fatal(err)
	}
	env, err := testenv.LoopbackIn(dir)
	if err == nil {
		err = benchmark(dir, env)
	}
	os.RemoveAll(dir)
	if err != nil {
		log.Fatal(err)
	}
}
