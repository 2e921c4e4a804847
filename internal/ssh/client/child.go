package client

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// child is a local ssh or ProxyCommand: a program that corbel talks to through
// pipes, and that must end with corbel. It has a session of its own, so that
// Ctrl-C does not cut the connection which is needed to stop the remote command.
type child struct {
	cmd                   *exec.Cmd
	stdin, stdout, stderr *os.File
	exited                chan struct{}
}

func startChild(env []string, argv ...string) (*child, error) {
	c := &child{cmd: exec.Command(argv[0], argv[1:]...), exited: make(chan struct{})}
	inR, inW, err1 := os.Pipe()
	outR, outW, err2 := os.Pipe()
	errR, errW, err3 := os.Pipe()
	c.stdin = inW
	c.stdout = outR
	c.stderr = errR
	c.cmd.Stdin = inR
	c.cmd.Stdout = outW
	c.cmd.Stderr = errW
	c.cmd.Env = env
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err := errors.Join(err1, err2, err3)
	if err == nil {
		err = c.cmd.Start()
	}
	closeFiles(inR, outW, errW)
	if err != nil {
		closeFiles(inW, outR, errR)
		return nil, fmt.Errorf("starting %s: %w", argv[0], err)
	}
	go func() {
		_ = c.cmd.Wait()
		close(c.exited)
	}()
	return c, nil
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}

func (c *child) stop() {
	select {
	case <-c.exited:
	default:
		_ = syscall.Kill(-c.cmd.Process.Pid, syscall.SIGTERM)
	}
	closeFiles(c.stdin, c.stdout, c.stderr)
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	data []byte
}

const tailSize = 16 << 10

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.data = append(t.data, p...)
	if len(t.data) > 2*tailSize {
		t.data = bytes.Clone(t.data[len(t.data)-tailSize:])
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.data)
}

// commandConn is a connection through a ProxyCommand.
type commandConn struct {
	*child
	said    tail
	saidAll chan struct{}
}

func dialCommand(env []string, command string) (net.Conn, error) {
	child, err := startChild(env, "/bin/sh", "-c", "exec "+command)
	if err != nil {
		return nil, err
	}
	c := &commandConn{child: child, saidAll: make(chan struct{})}
	// Close must leave stderr open, since what the command prints as it ends explains a failure.
	stderr := child.stderr
	child.stderr = nil
	go func() {
		defer close(c.saidAll)
		defer stderr.Close()
		_, _ = io.Copy(&c.said, stderr)
	}()
	return c, nil
}

func (c *commandConn) stderrText() string {
	select {
	case <-c.saidAll:
	case <-time.After(2 * time.Second):
	}
	return oneLine(c.said.String())
}

func (c *commandConn) Read(p []byte) (int, error)         { return c.stdout.Read(p) }
func (c *commandConn) Write(p []byte) (int, error)        { return c.stdin.Write(p) }
func (c *commandConn) Close() error                       { c.stop(); return nil }
func (c *commandConn) LocalAddr() net.Addr                { return &net.TCPAddr{} }
func (c *commandConn) RemoteAddr() net.Addr               { return &net.TCPAddr{} }
func (c *commandConn) SetReadDeadline(t time.Time) error  { return c.stdout.SetReadDeadline(t) }
func (c *commandConn) SetWriteDeadline(t time.Time) error { return c.stdin.SetWriteDeadline(t) }
func (c *commandConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
