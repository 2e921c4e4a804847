package e2e

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	fnv1 "github.com/crossplane/function-sdk-go/proto/v1"
	fnv1beta1 "github.com/crossplane/function-sdk-go/proto/v1beta1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/corbel-iac/corbel/internal/testenv"
)

func TestFunctionScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "function")
}

// functionServer is `corbel function serve` on a loopback port.
type functionServer struct {
	t       *testing.T
	cmd     *exec.Cmd
	log     *bufio.Scanner
	address string
}

func serveFunction(t *testing.T, env []string, args ...string) *functionServer {
	s := &functionServer{t: t, cmd: exec.Command(corbel, append([]string{"function", "serve", "--address", "127.0.0.1:0"}, args...)...)}
	s.cmd.Env = append(testenv.Loopback(t), env...)
	stderr, err := s.cmd.StderrPipe()
	err = errors.Join(err, s.cmd.Start())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() })
	s.log = bufio.NewScanner(stderr)
	s.address = s.awaitLine("serving").Address
	return s
}

type logLine struct{ Msg, Address, Tag string }

// awaitLine reads the log, all of which must be JSON, up to a message.
func (s *functionServer) awaitLine(message string) (line logLine) {
	s.t.Helper()
	for s.log.Scan() {
		if err := json.Unmarshal(s.log.Bytes(), &line); err != nil {
			s.t.Fatalf("the log has the line %s", s.log.Bytes())
		} else if line.Msg == message {
			return line
		}
	}
	s.t.Fatalf("the log ended without %q", message)
	return line
}

func (s *functionServer) dial(with credentials.TransportCredentials) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(with), grpc.WithNoProxy())
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func scriptInput(body string) *structpb.Struct {
	return &structpb.Struct{Fields: map[string]*structpb.Value{"composite": structpb.NewStringValue("def compose(self):\n  " + body)}}
}

func (s *functionServer) run(conn *grpc.ClientConn, body string) (*fnv1.RunFunctionResponse, error) {
	return fnv1.NewFunctionRunnerServiceClient(conn).RunFunction(s.t.Context(), &fnv1.RunFunctionRequest{Meta: &fnv1.RequestMeta{Tag: "v1"}, Input: scriptInput(body)})
}

// issueCertificates writes a server's files from a new CA, and returns a client's settings.
func issueCertificates(t *testing.T, dir string) *tls.Config {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	issue := func(parent *tls.Certificate) *tls.Certificate {
		public, key, err := ed25519.GenerateKey(rand.Reader)
		check(err)
		template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: parent == nil, BasicConstraintsValid: true}
		template.Subject.CommonName = rand.Text()
		if parent == nil {
			parent = &tls.Certificate{Leaf: template, PrivateKey: key}
		} else {
			template.IPAddresses = []net.IP{net.IPv4(127, 0, 0, 1)}
		}
		der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, public, parent.PrivateKey)
		check(err)
		leaf, err := x509.ParseCertificate(der)
		check(err)
		return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
	}
	authority := issue(nil)
	server := issue(authority)
	key, err := x509.MarshalPKCS8PrivateKey(server.PrivateKey)
	check(err)
	for name, block := range map[string]*pem.Block{
		"ca.crt": {Type: "CERTIFICATE", Bytes: authority.Leaf.Raw}, "tls.crt": {Type: "CERTIFICATE", Bytes: server.Leaf.Raw}, "tls.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		check(os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{*issue(authority)}}
}

func TestFunctionServesOverMutualTLS(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	client := issueCertificates(t, dir)
	s := serveFunction(t, []string{"TLS_SERVER_CERTS_DIR=" + dir}, "--max-steps", "100000")
	conn := s.dial(credentials.NewTLS(client))

	for body, want := range map[string]string{"while True: pass": "line 2: the script passed its limit", "'x' * 10**12": "line 2: MemoryError", "(": "line 2: SyntaxError"} {
		rsp, err := s.run(conn, body)
		if results := rsp.GetResults(); len(results) != 1 || results[0].Severity != fnv1.Severity_SEVERITY_FATAL || !strings.Contains(results[0].Message, want) || rsp.Meta.Tag != "v1" {
			t.Errorf("%s gives %v, %v", body, rsp, err)
		}
	}
	old, err := fnv1beta1.NewFunctionRunnerServiceClient(conn).RunFunction(t.Context(), &fnv1beta1.RunFunctionRequest{
		Meta: &fnv1beta1.RequestMeta{Tag: "beta"}, Input: scriptInput("self.resources.a('ConfigMap', 'v1')"),
	})
	if old.GetMeta().GetTag() != "beta" || old.Desired.Resources["a"].GetResource().AsMap()["kind"] != "ConfigMap" || s.awaitLine("composed").Tag != "beta" {
		t.Errorf("v1beta1 gives %v, %v", old, err)
	}

	for _, service := range []string{"", fnv1.FunctionRunnerService_ServiceDesc.ServiceName, fnv1beta1.FunctionRunnerService_ServiceDesc.ServiceName} {
		health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: service})
		if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("the health of %q is %v, %v", service, health, err)
		}
	}
	stream, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{
		FileContainingSymbol: fnv1.FunctionRunnerService_ServiceDesc.ServiceName,
	}})
	if described, err := stream.Recv(); len(described.GetFileDescriptorResponse().GetFileDescriptorProto()) == 0 {
		t.Errorf("reflection gives %v, %v", described, err)
	}

	for name, with := range map[string]credentials.TransportCredentials{
		"no TLS":         insecure.NewCredentials(),
		"no certificate": credentials.NewTLS(&tls.Config{RootCAs: client.RootCAs}),
		"another CA's":   credentials.NewTLS(&tls.Config{RootCAs: client.RootCAs, Certificates: issueCertificates(t, t.TempDir()).Certificates}),
	} {
		if _, err := s.run(s.dial(with), "pass"); err == nil {
			t.Errorf("a client with %s is answered", name)
		}
	}
	if _, err := s.run(s.dial(credentials.NewTLS(issueCertificates(t, dir))), "pass"); err != nil {
		t.Errorf("after the certificates are renewed: %v", err)
	}
}

func TestFunctionFinishesItsCallsWhenStopped(t *testing.T) {
	t.Parallel()
	s := serveFunction(t, []string{"TLS_SERVER_CERTS_DIR=/nowhere"}, "--insecure", "--max-time", "1s", "--max-steps", "1000000000000")
	conn, answered := s.dial(insecure.NewCredentials()), make(chan string)
	go func() {
		rsp, _ := s.run(conn, "print('started')\n  while True: pass")
		answered <- rsp.String()
	}()
	s.awaitLine("started")
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if got := <-answered; !strings.Contains(got, "time limit of 1s") {
		t.Errorf("the call in flight got %s", got)
	}
	s.awaitLine("stopped")
	if err := s.cmd.Wait(); err != nil {
		t.Error(err)
	}
}
