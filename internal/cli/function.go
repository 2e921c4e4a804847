package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/corbel-iac/corbel/internal/crossplane/function"
	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
	"github.com/corbel-iac/corbel/internal/lang/interp"
	"github.com/corbel-iac/corbel/internal/textfile"
)

// maxFunctionInput bounds a request on standard input, and each file of a render.
const maxFunctionInput = 64 << 20

// functionFlags are those that every `corbel function` command takes.
type functionFlags struct {
	modulePath   []string
	limits       interp.Limits
	memoryMiB    int64
	crossplaneV1 bool
	debug        bool
}

func (a *app) functionCommand() *cobra.Command {
	flags := &functionFlags{}
	cmd := parent("function", "Run function-pythonic compositions, for Crossplane or offline",
		a.functionServeCommand(flags), a.functionRunCommand(flags), a.functionRenderCommand(flags))
	f := cmd.PersistentFlags()
	f.StringArrayVar(&flags.modulePath, "module-path", nil, "let scripts import modules from `DIR`; may be repeated")
	f.Uint64Var(&flags.limits.Steps, "max-steps", interp.DefaultLimits.Steps,
		"fail a script after `N` steps, about ten for each operation")
	f.Int64Var(&flags.memoryMiB, "max-memory", interp.DefaultLimits.Memory>>20,
		"fail a script that has allocated `MIB` mebibytes")
	f.DurationVar(&flags.limits.Time, "max-time", interp.DefaultLimits.Time,
		"fail a script that has run for `DURATION`")
	f.BoolVar(&flags.crossplaneV1, "crossplane-v1", false, "compose Usages and connection details for Crossplane 1")
	f.BoolVarP(&flags.debug, "debug", "d", false, "log each unknown field, and the scripts' debug lines")
	return cmd
}

func (a *app) functionRunner(flags *functionFlags, structured bool) (*pythonic.Runner, error) {
	if flags.limits.Steps == 0 || flags.limits.Time <= 0 || flags.memoryMiB <= 0 || flags.memoryMiB > 1<<20 {
		return nil, errors.New("--max-steps, --max-memory and --max-time must be more than 0, and --max-memory is in mebibytes")
	}
	level := slog.LevelInfo
	if flags.debug {
		level = slog.LevelDebug
	}
	runner := &pythonic.Runner{
		Limits:       flags.limits,
		CrossplaneV1: flags.crossplaneV1,
		Log:          a.view.FunctionLog(level, structured),
	}
	runner.Limits.Memory = flags.memoryMiB << 20
	for _, dir := range flags.modulePath {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--module-path: %s is not a folder", dir)
		}
		runner.Path = append(runner.Path, os.DirFS(dir))
	}
	return runner, nil
}

func (a *app) functionServeCommand(flags *functionFlags) *cobra.Command {
	var address, certs string
	var insecure bool
	var maxRequestMiB int
	cmd := command("serve", "Serve Crossplane's function protocol over gRPC",
		cobra.NoArgs, func(ctx context.Context, _ []string) error {
			runner, err := a.functionRunner(flags, true)
			if err != nil {
				return err
			}
			if maxRequestMiB < 1 || maxRequestMiB > 1024 {
				return errors.New("--max-recv-message-size must be from 1 to 1024")
			}
			server := &function.Server{Runner: runner, MaxRequest: maxRequestMiB << 20}
			certs = cmp.Or(certs, os.Getenv("TLS_SERVER_CERTS_DIR"))
			if !insecure {
				if certs == "" {
					return errors.New("there are no certificates: set --tls-certs-dir or TLS_SERVER_CERTS_DIR or, for development, pass --insecure")
				}
				server.TLS, err = function.MutualTLS(certs)
				if err != nil {
					return err
				}
			}
			ctx, restore := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
			defer restore()
			context.AfterFunc(ctx, restore) // a second signal ends corbel at once
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return err
			}
			// The heap is so small that it would be collected every few calls. These pages
			// are never touched; a higher GOGC would also swell the heap of a greedy script.
			defer runtime.KeepAlive(make([]byte, 32<<20))
			runner.Log.Info("serving", "address", listener.Addr().String(), "mtls", !insecure, "version", version())
			if err := server.Serve(ctx, listener); err != nil {
				return err
			}
			runner.Log.Info("stopped")
			return nil
		})
	f := cmd.Flags()
	f.StringVar(&address, "address", ":9443", "listen at `HOST:PORT`")
	f.StringVar(&certs, "tls-certs-dir", "",
		"take tls.crt, tls.key and ca.crt from `DIR` (default: $TLS_SERVER_CERTS_DIR)")
	f.BoolVar(&insecure, "insecure", false,
		"serve without TLS, to anyone who can connect, even if there are certificates")
	f.IntVar(&maxRequestMiB, "max-recv-message-size", 32, "refuse a request of more than `MIB` mebibytes")
	return cmd
}

func (a *app) functionRunCommand(flags *functionFlags) *cobra.Command {
	return command("run", "Answer one RunFunctionRequest, in protobuf's JSON, from standard input",
		cobra.NoArgs, func(ctx context.Context, _ []string) error {
			return a.answerFunctionRequest(ctx, flags)
		})
}

func (a *app) answerFunctionRequest(ctx context.Context, flags *functionFlags) error {
	runner, err := a.functionRunner(flags, true)
	if err != nil {
		return err
	}
	request, err := io.ReadAll(io.LimitReader(a.stdin, maxFunctionInput+1))
	if err != nil {
		return err
	}
	if len(request) > maxFunctionInput {
		return errors.New("the request is larger than 64 MiB")
	}
	request, err = textfile.Clean(request)
	if err != nil {
		return fmt.Errorf("standard input: %w", err)
	}
	response, err := function.Call(ctx, runner, request)
	if err == nil {
		a.view.Encode(response)
	}
	return err
}
