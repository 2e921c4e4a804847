// Package function offers package pythonic in the ways that Crossplane's tools expect:
// as a gRPC server, as one call in protobuf's JSON, and by rendering a whole
// Composition offline. It prints nothing.
package function

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"time"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	fnv1beta1 "github.com/crossplane/function-sdk-go/proto/v1beta1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
)

// stopTime is how long calls in flight may take to finish: less than the 30
// seconds after which Kubernetes kills a pod.
const stopTime = 25 * time.Second

// Server serves a Runner.
type Server struct {
	Runner *pythonic.Runner
	// TLS is from MutualTLS. If it is nil, anyone who can connect may call.
	TLS *tls.Config
	// MaxRequest is the size of the largest request, in bytes.
	MaxRequest int

	// slots bounds the scripts that run at once, and so the memory that they take together.
	slots chan struct{}
}

// Serve answers calls until ctx ends, and then lets those in flight finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	s.slots = make(chan struct{}, max(4, 2*runtime.GOMAXPROCS(0)))
	options := []grpc.ServerOption{grpc.MaxRecvMsgSize(s.MaxRequest)}
	if s.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.TLS)))
	}
	server := grpc.NewServer(options...)
	checks := health.NewServer()
	// v1 and v1beta1 are encoded alike, so one handler serves both.
	for _, service := range []grpc.ServiceDesc{
		fnv1.FunctionRunnerService_ServiceDesc,
		fnv1beta1.FunctionRunnerService_ServiceDesc,
	} {
		service.Methods = []grpc.MethodDesc{{MethodName: "RunFunction", Handler: s.runFunction}}
		server.RegisterService(&service, nil)
		checks.SetServingStatus(service.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)

	defer context.AfterFunc(ctx, func() {
		checks.Shutdown()
		defer time.AfterFunc(stopTime, server.Stop).Stop()
		server.GracefulStop()
	})()
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// runFunction passes the request's bytes to the Runner, which decodes only what the
// script reads. To get them, it decodes into an Empty message: protobuf keeps all that
// it does not recognise as unknown fields. The response goes back the same way.
func (s *Server) runFunction(
	_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor,
) (any, error) {
	var message emptypb.Empty
	if err := decode(&message); err != nil {
		return nil, err
	}
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	response, err := s.Runner.Run(ctx, message.ProtoReflect().GetUnknown())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	message.ProtoReflect().SetUnknown(response)
	return &message, nil
}

// MutualTLS returns settings from a folder's tls.crt, tls.key and ca.crt, under
// which a client needs a certificate from that CA. The files are read again for
// each connection, so that renewed ones need no restart.
func MutualTLS(dir string) (*tls.Config, error) {
	load := func(*tls.ClientHelloInfo) (*tls.Config, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
		if err != nil {
			return nil, err
		}
		authority, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
		if err != nil {
			return nil, err
		}
		clients := x509.NewCertPool()
		if !clients.AppendCertsFromPEM(authority) {
			return nil, errors.New("ca.crt holds no certificate")
		}
		return &tls.Config{
			MinVersion:   tls.VersionTLS12,
			NextProtos:   []string{"h2"},
			Certificates: []tls.Certificate{pair},
			ClientCAs:    clients,
			ClientAuth:   tls.RequireAndVerifyClientCert,
		}, nil
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("%s must hold tls.crt, tls.key and ca.crt, in PEM: %w", dir, err)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: load}, nil
}
