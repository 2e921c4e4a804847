package client_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/corbel-iac/corbel/internal/ssh/client"
	"github.com/corbel-iac/corbel/internal/ssh/sshtest"
	"github.com/corbel-iac/corbel/internal/testenv"
)

func connect(t *testing.T, h client.Host) (client.HostKey, error) {
	var pool client.Pool
	defer pool.Close()
	c := pool.Client(h)
	c.OnRetry = func(err error, _ time.Duration) { t.Errorf("retried after %v", err) }
	return c.Connect(t.Context())
}

func TestHostKeys(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		s := sshtest.Start(t, sshtest.Options{})
		name, other := fmt.Sprintf("[127.0.0.1]:%d", s.Port), sshtest.NewKey().Public
		key := " " + s.HostKey.Public + "\n"
		for _, c := range []struct{ name, file, checking, pin, refusal string }{
			{name: "hashed", file: knownhosts.HashHostname(name) + key},
			{name: "among odd lines", file: "# note\r\nnonsense\r\nx ssh-rsa !!!\r\nelse," + name + " " + s.HostKey.Public + " note\r\n"},
			{name: "wildcard", file: "[127.0.0.?]:*" + key},
			{name: "without its port", file: "127.0.0.1" + key},
			{name: "several keys", file: name + " " + other + "\n" + name + key},
			{name: "only its second type", file: name + " " + s.SecondHostKey.Public},
			{name: "authority", file: "@cert-authority * " + s.Authority.Public},
			{name: "pinned", file: name + " " + other, pin: s.SecondHostKey.Public},
			{name: "pinned authority", pin: "@cert-authority " + s.Authority.Public},
			{name: "off", file: name + " " + other, checking: client.Off},
			{name: "unknown", refusal: "is not known"},
			{name: "negated", file: "*,!*127.0.0.1*" + key, refusal: "is not known"},
			{name: "another port", file: "[127.0.0.1]:1" + key, refusal: "is not known"},
			{name: "another authority", file: "@cert-authority * " + other, refusal: "is not known"},
			{name: "revoked", file: name + key + "@revoked *" + key, refusal: "is revoked"},
			{name: "revoked authority", file: "@cert-authority * " + s.Authority.Public + "\n@revoked * " + s.Authority.Public, refusal: "is revoked"},
			{name: "changed", file: "\n" + name + " " + other, checking: client.AcceptNew, refusal: "known hosts:2"},
			{name: "wrong pin", file: name + key, pin: other, checking: client.AcceptNew, refusal: "has changed"},
		} {
			t.Run(c.name, func(t *testing.T) {
				h := s.Host(transport)
				h.Retries, h.Trust = 3, client.Trust{Checking: c.checking, KnownHosts: write(t, t.TempDir()+"/known hosts", c.file, 0o644)}
				if c.pin != "" {
					h.Trust.Keys = []string{c.pin}
				}
				if _, err := connect(t, h); c.refusal != "" {
					wantError(t, err, client.ErrHostKey, c.refusal, "SHA256:")
				} else if err != nil {
					t.Error(err)
				}
			})
		}
		h := s.Host(transport)
		h.Trust = client.Trust{Checking: client.AcceptNew, KnownHosts: write(t, t.TempDir()+"/known", "elsewhere "+other+"\n", 0o644)}
		for _, h.Trust.Checking = range []string{client.AcceptNew, client.Strict} {
			got, err := connect(t, h)
			if err != nil || got != (client.HostKey{Type: "ssh-ed25519", Fingerprint: ssh.FingerprintSHA256(s.HostKey.Signer.PublicKey())}) {
				t.Errorf("%s: %v, %v", h.Trust.Checking, got, err)
			}
		}
	})
}

func serveAgent(t *testing.T, keys ...sshtest.Key) string {
	ring := agent.NewKeyring()
	for _, k := range keys {
		if err := ring.Add(agent.AddedKey{PrivateKey: k.Raw}); err != nil {
			t.Fatal(err)
		}
	}
	dir, _ := os.MkdirTemp("/tmp", "agent")
	l, err := net.Listen("unix", dir+"/s")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close(); os.RemoveAll(dir) })
	go func() {
		for c, err := l.Accept(); err == nil; c, err = l.Accept() {
			go func(c net.Conn) { _ = agent.ServeAgent(ring, c); c.Close() }(c)
		}
	}()
	return dir + "/s"
}

// keyless returns a host whose ssh_config offers no key.
func keyless(t *testing.T, s *sshtest.Server, transport string) client.Host {
	h := s.Host(transport)
	h.Retries, h.Environ = 3, []string{"PATH=" + os.Getenv("PATH")}
	h.ConfigFile = write(t, t.TempDir()+"/config", "IdentityFile /nonexistent\nUserKnownHostsFile "+s.KnownHosts+"\n", 0o600)
	return h
}

func TestKeys(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		s, dir, stranger := sshtest.Start(t, sshtest.Options{}), t.TempDir(), sshtest.NewKey()
		block, _ := ssh.MarshalPrivateKeyWithPassphrase(s.ClientKey.Raw, "", []byte("open sesame"))
		locked := write(t, dir+"/locked", string(pem.EncodeToMemory(block)), 0o600)
		write(t, dir+"/certified-cert.pub", stranger.Certify(s.Authority, ssh.UserCert, s.User), 0o644)
		socket := serveAgent(t, stranger, s.ClientKey)
		for name, c := range map[string]struct {
			client.Credentials
			agent   bool
			refusal string
		}{
			"text":            {Credentials: client.Credentials{PrivateKey: strings.ReplaceAll(s.ClientKey.PEM, "\n", "\r\n")}},
			"file":            {Credentials: client.Credentials{PrivateKeyFile: write(t, dir+"/a 100% key", s.ClientKey.PEM, 0o600)}},
			"encrypted":       {Credentials: client.Credentials{PrivateKeyFile: locked, Passphrase: "open sesame"}},
			"locked in agent": {Credentials: client.Credentials{PrivateKeyFile: locked}, agent: true},
			"agent":           {agent: true},
			"certificate":     {Credentials: client.Credentials{PrivateKeyFile: write(t, dir+"/certified", stranger.PEM, 0o600)}},
			"rejected":        {Credentials: client.Credentials{PrivateKey: stranger.PEM}, refusal: "key rejected"},
			"open to others":  {Credentials: client.Credentials{PrivateKeyFile: write(t, dir+"/open", s.ClientKey.PEM, 0o644)}, refusal: "readable by others"},
			"no passphrase":   {Credentials: client.Credentials{PrivateKey: read(locked)}, refusal: "the key is encrypted"},
			"bad passphrase":  {Credentials: client.Credentials{PrivateKey: read(locked), Passphrase: "no"}, refusal: "passphrase is wrong"},
		} {
			t.Run(name, func(t *testing.T) {
				h := keyless(t, s, transport)
				h.Credentials = c.Credentials
				if c.agent {
					h.Environ = append(h.Environ, "SSH_AUTH_SOCK="+socket)
				}
				if _, err := connect(t, h); c.refusal != "" {
					wantError(t, err, nil, c.refusal, fmt.Sprintf("box (%s@127.0.0.1:%d)", s.User, s.Port))
				} else if err != nil {
					t.Error(err)
				}
			})
		}
		h := keyless(t, s, transport)
		h.Environ, h.Options = append(h.Environ, "SSH_AUTH_SOCK="+socket), []client.Option{{Name: "ForwardAgent", Value: "yes"}}
		if got := run(t, newClient(t, h), client.Command{Shell: "ssh-add -L"}); !strings.Contains(got.stdout, stranger.Public) {
			t.Errorf("the forwarded agent lists %+v", got)
		}
	})
}

func TestPasswords(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		u := sshtest.NewUser(t, "/bin/sh")
		for _, config := range [][]string{{"KbdInteractiveAuthentication no"}, {"UsePAM yes", "PasswordAuthentication no", "KbdInteractiveAuthentication yes"}} {
			h := keyless(t, sshtest.Start(t, sshtest.Options{Config: config}), transport)
			h.User, h.Credentials.Password = u.Name, u.Password
			want(t, run(t, newClient(t, h), client.Command{Shell: "id -un"}), result{stdout: u.Name + "\n"})
			if len(config) == 1 {
				h.Credentials.Password = "wrong"
				_, err := connect(t, h)
				wantError(t, err, client.ErrAuth, "password rejected")
			}
		}
	})
}

func TestUnreachable(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		s := sshtest.Start(t, sshtest.Options{})
		h := s.Host(transport)
		h.Port, h.Retries = testenv.FreePort(t), 1
		_, err := newClient(t, h).Connect(t.Context())
		wantError(t, err, nil, "box", "127.0.0.1:"+strconv.Itoa(h.Port), "refused", "tried 2 times")

		proxy := sshtest.NewProxy(t, s)
		proxy.Silent.Store(true)
		h.Port, h.Retries, h.ConnectTimeout = proxy.Port, 0, 200*time.Millisecond
		_, err = connect(t, h)
		wantError(t, err, nil, "timed out")

		h.Port, h.ConnectTimeout, h.BootTimeout = 0, 0, time.Minute
		booting := sshtest.NewProxy(t, s)
		booting.Refuse.Store(2)
		h.Port = booting.Port
		if _, err := newClient(t, h).Connect(t.Context()); err != nil {
			t.Errorf("a host that is still booting: %v", err)
		}

		marker := t.TempDir() + "/ran"
		h.Address = "-oProxyCommand=touch " + marker
		_, err = connect(t, h)
		wantError(t, err, nil, "starts with a dash")
		if _, err := os.Stat(marker); err == nil {
			t.Error("the host name was taken for an option")
		}
	})
}

func TestIPv6(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		l, err := net.Listen("tcp", "[::1]:0")
		if err != nil {
			t.Skip("this machine has no IPv6 loopback")
		}
		l.Close()
		s := sshtest.Start(t, sshtest.Options{Addresses: []string{"::1"}})
		h := s.Host(transport)
		h.Endpoint, _ = client.ParseEndpoint(fmt.Sprintf("[::1]:%d", s.Port))
		h.Jumps = []client.Jump{{Endpoint: h.Endpoint}}
		h.Trust.KnownHosts = write(t, t.TempDir()+"/known", fmt.Sprintf("[::1]:%d %s\n", s.Port, s.HostKey.Public), 0o644)
		want(t, run(t, newClient(t, h), client.Command{Shell: `echo ${SSH_CONNECTION%% *}`}), result{stdout: "::1\n"})
	})
}

func TestSSHConfigAndJumps(t *testing.T) {
	both(t, func(t *testing.T, transport string) {
		var addresses []string
		for i := range 16 {
			addresses = append(addresses, fmt.Sprint("127.0.0.", i+1))
		}
		s, dir := sshtest.Start(t, sshtest.Options{Addresses: addresses}), t.TempDir()
		outer, inner := sshtest.NewProxy(t, s), sshtest.NewProxy(t, s)
		write(t, dir+"/conf.d/jumps", fmt.Sprintf("Host outer\n HostName 127.0.0.1\n Port %d\nHost inner\n HostName 127.0.0.1\n Port %d\n", outer.Port, inner.Port), 0o600)
		config := write(t, dir+"/config", fmt.Sprintf(`Include %s/conf.d/*
Host piped
  HostName 127.0.0.9
  ProxyCommand ssh -F %s -W %%h:%%p 127.0.0.1
Host broken
  HostName 127.0.0.9
  ProxyCommand sh -c 'echo no tunnel >&2'
Host loop
  HostName 127.0.0.1
  ProxyJump loop2
Host loop2
  HostName 127.0.0.1
  ProxyJump loop
Match originalhost 127.0.0.* exec true
  ProxyJump outer,inner
Host *
  Include %[2]s
`, dir, s.Config), 0o600)
		var pool client.Pool
		defer pool.Close()
		host := func(address string) *client.Client {
			return pool.Client(client.Host{Endpoint: client.Endpoint{Address: address}, ConfigFile: config, Transport: transport})
		}
		reached := func(address, at string) {
			var out strings.Builder
			_, err := host(address).Run(t.Context(), client.Command{Shell: `set -- $SSH_CONNECTION; printf %s $3`, Stdout: &out})
			if err != nil || out.String() != at {
				t.Errorf("%s reached %q, %v", address, out.String(), err)
			}
		}
		// With no retries, a handshake that MaxStartups dropped would be an error.
		var wg sync.WaitGroup
		for _, address := range addresses {
			wg.Go(func() { reached(address, address) })
		}
		wg.Wait()
		if a, b := outer.Accepted.Load(), inner.Accepted.Load(); a != 1 || b != 1 {
			t.Errorf("%d and %d connections to the bastions, want one each", a, b)
		}
		if strings.Contains(s.Log(), "MaxStartups") {
			t.Error(s.Log())
		}
		reached("piped", "127.0.0.9")
		_, err := host("broken").Connect(t.Context())
		wantError(t, err, nil, "no tunnel")
		_, err = host("loop").Connect(t.Context())
		wantError(t, err, nil, "loop")
		_, err = host("127.0.0.99").Connect(t.Context())
		wantError(t, err, nil, "the jump host cannot reach it")
	})
}

func TestWithoutTheSSHProgram(t *testing.T) {
	s := sshtest.Start(t, sshtest.Options{})
	t.Setenv("PATH", t.TempDir())
	h := client.Host{Endpoint: client.Endpoint{Address: "127.0.0.1"}, Environ: []string{}, Trust: client.Trust{KnownHosts: s.KnownHosts},
		Options: []client.Option{{Name: "Port", Value: strconv.Itoa(s.Port)}, {Name: "IdentityFile", Value: s.KeyFile}}}
	want(t, run(t, newClient(t, h), client.Command{Shell: "echo hi"}), result{stdout: "hi\n"})
	h.ConfigFile = s.Config
	_, err := connect(t, h)
	wantError(t, err, nil, "install the OpenSSH client")
}

func TestParseEndpoint(t *testing.T) {
	for text, want := range map[string]client.Endpoint{
		"web": {Address: "web"}, "me@web:2222": {User: "me", Address: "web", Port: 2222}, "::1": {Address: "::1"}, "[::1]": {Address: "::1"},
		"a@corp@[fe80::1%eth0]:22": {User: "a@corp", Address: "fe80::1%eth0", Port: 22}, "ssh://me@web": {User: "me", Address: "web"},
	} {
		if got, err := client.ParseEndpoint(text); err != nil || got != want {
			t.Errorf("%s: %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "me@", "-v", "-l@web", "web:0", "web:70000", "web:ssh", "a b", "$(x)", "a;b", "a:b:c"} {
		if got, err := client.ParseEndpoint(text); err == nil {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}
