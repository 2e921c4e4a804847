package function_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	fnv1beta1 "github.com/crossplane/function-sdk-go/proto/v1beta1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/corbel-iac/corbel/internal/crossplane/function"
	"github.com/corbel-iac/corbel/internal/crossplane/pythonic"
)

// serve starts a server on loopback, which runs until ctx or the test ends.
func serve(ctx context.Context, t *testing.T, s *function.Server) (address string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- s.Serve(ctx, listener) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Errorf("Serve returned %v", err)
		}
	})
	return listener.Addr().String()
}

func newServer() *function.Server {
	return &function.Server{Runner: &pythonic.Runner{}, MaxRequest: 4 << 10}
}

func dial(t *testing.T, address string, transport credentials.TransportCredentials) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(transport), grpc.WithNoProxy())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// run calls a method with a script, and returns the status.size that the script set.
func run(ctx context.Context, conn *grpc.ClientConn, method string, lines ...string) (size any, err error) {
	var req fnv1.RunFunctionRequest
	if err := protojson.Unmarshal(request(lines...), &req); err != nil {
		return nil, err
	}
	var rsp fnv1.RunFunctionResponse
	err = conn.Invoke(ctx, method, &req, &rsp)
	composite := rsp.GetDesired().GetComposite().GetResource()
	return composite.GetFields()["status"].GetStructValue().AsMap()["size"], err
}

const v1 = fnv1.FunctionRunnerService_RunFunction_FullMethodName

func TestBothVersionsAreServedAndHealthy(t *testing.T) {
	conn := dial(t, serve(t.Context(), t, newServer()), insecure.NewCredentials())
	for _, method := range []string{v1, fnv1beta1.FunctionRunnerService_RunFunction_FullMethodName} {
		if size, err := run(t.Context(), conn, method, doubleTheSize); err != nil || size != 6.0 {
			t.Errorf("%s gives %v, %v", method, size, err)
		}
		check := &grpc_health_v1.HealthCheckRequest{Service: strings.Split(method, "/")[1]}
		health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), check)
		if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("%s is %v, %v", check.Service, health, err)
		}
	}
}

func TestBadRequestsAreRefusedAndTheServerGoesOn(t *testing.T) {
	conn := dial(t, serve(t.Context(), t, newServer()), insecure.NewCredentials())
	_, err := run(t.Context(), conn, v1, "pass # "+strings.Repeat("x", 5<<10))
	if status.Code(err) != codes.ResourceExhausted {
		t.Errorf("a request over MaxRequest gives %v", err)
	}
	// The field "observed" holds one byte, which is the start of a number that never ends.
	damaged := &emptypb.Empty{}
	damaged.ProtoReflect().SetUnknown([]byte{0x12, 0x01, 0xff})
	if err := conn.Invoke(t.Context(), v1, damaged, &emptypb.Empty{}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a damaged request gives %v", err)
	}
	if size, err := run(t.Context(), conn, v1, doubleTheSize); err != nil || size != 6.0 {
		t.Errorf("the next request gives %v, %v", size, err)
	}
}

// writerFunc lets a test act when a script logs.
type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestACallInFlightOutlastsTheStop(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	s := newServer()
	resume := make(chan struct{})
	s.Runner.Log = slog.New(slog.NewTextHandler(writerFunc(func(line string) {
		if strings.Contains(line, "halfway") {
			stop()
			<-resume
		}
	}), nil))
	conn := dial(t, serve(ctx, t, s), insecure.NewCredentials())

	// The script resumes once the health check shows that the server is stopping.
	watchCtx, endWatch := context.WithCancel(t.Context())
	defer endWatch()
	watch, err := grpc_health_v1.NewHealthClient(conn).Watch(watchCtx, &grpc_health_v1.HealthCheckRequest{})
	if err == nil {
		_, err = watch.Recv()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(resume)
		if health, err := watch.Recv(); health.GetStatus() != grpc_health_v1.HealthCheckResponse_NOT_SERVING {
			t.Errorf("a server that is stopping is %v, %v", health, err)
		}
	}()
	if size, err := run(t.Context(), conn, v1, "print('halfway')", doubleTheSize); err != nil || size != 6.0 {
		t.Errorf("the call gives %v, %v", size, err)
	}
}

// identity is a self-signed certificate, which serves as its own CA.
type identity struct {
	pair            tls.Certificate
	certPEM, keyPEM []byte
}

func newIdentity(t *testing.T) identity {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	id := identity{
		certPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		keyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
	id.pair, err = tls.X509KeyPair(id.certPEM, id.keyPEM)
	err = errors.Join(certErr, keyErr, err)
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func writeCertificates(t *testing.T, dir string, server identity, authority []byte) {
	t.Helper()
	for name, data := range map[string][]byte{"tls.crt": server.certPEM, "tls.key": server.keyPEM, "ca.crt": authority} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMutualTLSAdmitsOnlyTheCurrentCAsClients(t *testing.T) {
	dir := t.TempDir()
	server, first, second := newIdentity(t), newIdentity(t), newIdentity(t)
	writeCertificates(t, dir, server, first.certPEM)
	settings, err := function.MutualTLS(dir)
	if err != nil {
		t.Fatal(err)
	}
	s := newServer()
	s.TLS = settings
	address := serve(t.Context(), t, s)

	as := func(certificates ...tls.Certificate) credentials.TransportCredentials {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(server.certPEM)
		return credentials.NewTLS(&tls.Config{RootCAs: roots, Certificates: certificates})
	}
	check := func(client string, transport credentials.TransportCredentials, want codes.Code) {
		t.Helper()
		if _, err := run(t.Context(), dial(t, address, transport), v1, "pass"); status.Code(err) != want {
			t.Errorf("%s gets %v, want %v", client, err, want)
		}
	}
	check("the CA's client", as(first.pair), codes.OK)
	check("another CA's client", as(second.pair), codes.Unavailable)
	check("a client with no certificate", as(), codes.Unavailable)
	check("a client with no TLS", insecure.NewCredentials(), codes.Unavailable)

	server = newIdentity(t)
	writeCertificates(t, dir, server, second.certPEM)
	check("after the renewal, the new CA's client", as(second.pair), codes.OK)
	check("after the renewal, the old CA's client", as(first.pair), codes.Unavailable)
}

func TestMutualTLSChecksItsFilesAtTheStart(t *testing.T) {
	dir := t.TempDir()
	_, err := function.MutualTLS(dir)
	wantError(t, err, dir+" must hold tls.crt, tls.key and ca.crt")

	writeCertificates(t, dir, newIdentity(t), []byte("not PEM"))
	_, err = function.MutualTLS(dir)
	wantError(t, err, "ca.crt holds no certificate")
}
