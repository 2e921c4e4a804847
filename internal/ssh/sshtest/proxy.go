package sshtest

import (
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy passes connections on to a Server, and breaks them on request.
type Proxy struct {
	Port int
	// Accepted counts the connections made to the proxy.
	Accepted atomic.Int64
	// Refuse is how many of the next connections are closed at once.
	Refuse atomic.Int64
	// CutAfter, if positive, cuts all connections once that many more bytes have
	// come from clients, and drops the bytes that reached the count.
	CutAfter atomic.Int64
	// Silent drops all traffic, as a dead network does.
	Silent atomic.Bool

	mu   sync.Mutex
	open []net.Conn
}

// NewProxy listens on loopback until the test ends.
func NewProxy(t testing.TB, to *Server) *Proxy { return NewProxyTo(t, to.Port) }

// NewProxyTo is NewProxy for any server on a loopback port.
func NewProxyTo(t testing.TB, port int) *Proxy {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Port: l.Addr().(*net.TCPAddr).Port}
	t.Cleanup(func() { l.Close(); p.Cut() })
	go func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			p.Accepted.Add(1)
			if p.Refuse.Load() > 0 {
				p.Refuse.Add(-1)
				client.Close()
				continue
			}
			server, err := net.Dial("tcp", "127.0.0.1:"+strconv.Itoa(port))
			if err != nil {
				client.Close()
				continue
			}
			p.mu.Lock()
			p.open = append(p.open, client, server)
			p.mu.Unlock()
			go p.pass(server, client, true)
			go p.pass(client, server, false)
		}
	}()
	return p
}

func (p *Proxy) pass(to, from net.Conn, counted bool) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if counted && p.CutAfter.Load() > 0 && p.CutAfter.Add(-int64(n)) <= 0 {
			p.Cut()
			return
		}
		if p.Silent.Load() {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// Cut closes every open connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.open {
		c.Close()
	}
	p.open = nil
}
