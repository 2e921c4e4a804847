package main

import (
	"net"
	"time"
)

// startProxy forwards TCP connections to target, adding to each round trip.
func startProxy(target string, roundTrip time.Duration) (net.Listener, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			go delay(server, client, roundTrip/2)
			go delay(client, server, roundTrip/2)
		}
	}()
	return listener, nil
}

// delay copies a stream as a long wire would: late, but no slower.
func delay(to, from net.Conn, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	wire := make(chan packet, 4096)
	go func() {
		defer close(wire)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			wire <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(by)}
			if err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for p := range wire {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		}
	}
}
