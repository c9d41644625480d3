package echo

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// StreamPort is where a server echoes TCP streams and UDP datagrams.
	StreamPort = 9000
	// StartPath makes the server begin a conversation with the parameters network and address, and answer with its number.
	StartPath = "/start"
	// StopPath ends the conversation with a given number, and answers with a Result.
	StopPath = "/stop"

	// Marker is in every message of a conversation, so that a capture can find them.
	Marker = "pilotfish-payload-marker"

	roundInterval = 50 * time.Millisecond
)

// ServeStreams echoes each line of each connection. Once the client has closed its half, it sends its identity.
func ServeStreams(listener net.Listener, self Identity) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if _, err := io.Copy(conn, conn); err == nil {
				_ = json.NewEncoder(conn).Encode(self) // The client notices a broken connection.
			}
		}()
	}
}

// ServeDatagrams echoes each datagram, and answers an empty one with its identity.
func ServeDatagrams(conn net.PacketConn, self Identity) error {
	identity, err := json.Marshal(self)
	buffer := make([]byte, 2048)
	for err == nil {
		var (
			n    int
			from net.Addr
		)
		if n, from, err = conn.ReadFrom(buffer); n > 0 {
			_, _ = conn.WriteTo(buffer[:n], from) // The client notices a lost datagram.
		} else if err == nil {
			_, _ = conn.WriteTo(identity, from)
		}
	}
	return err
}

// conversations are the streams and flows that a server has begun.
type conversations struct {
	mu    sync.Mutex
	stops []func() Result
}

// start answers once the first message has come back, or has failed to.
func (c *conversations) start(w http.ResponseWriter, r *http.Request) {
	stopped, ended := make(chan struct{}), make(chan Result, 1)
	conn, err := (&net.Dialer{Timeout: relayTimeout}).DialContext(r.Context(), r.FormValue("network"), r.FormValue("address"))
	if err == nil {
		err = exchange(conn, 0)
	}
	go func() {
		var result Result
		if err == nil {
			result.Identity, err = converse(conn, stopped)
		}
		if conn != nil {
			conn.Close()
		}
		if err != nil {
			result.Failure = time.Now().Format(time.StampMilli) + ": " + err.Error()
		}
		ended <- result
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	reply(w, len(c.stops))
	c.stops = append(c.stops, sync.OnceValue(func() Result {
		close(stopped)
		return <-ended
	}))
}

func (c *conversations) stop(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	stops := c.stops
	c.mu.Unlock()
	if n, err := strconv.Atoi(r.FormValue("number")); err == nil && 0 <= n && n < len(stops) {
		reply(w, stops[n]())
	} else {
		http.NotFound(w, r)
	}
}

// converse exchanges messages until it is stopped. It then asks who the other side is.
func converse(conn net.Conn, stopped <-chan struct{}) (Identity, error) {
	for round, ticks := 1, time.Tick(roundInterval); ; round++ {
		select {
		case <-ticks:
			if err := exchange(conn, round); err != nil {
				return Identity{}, err
			}
		case <-stopped:
			return identify(conn)
		}
	}
}

// identify asks who the other side is: on TCP by closing its half, and on UDP with an empty datagram.
func identify(conn net.Conn) (other Identity, err error) {
	if tcp, isTCP := conn.(*net.TCPConn); isTCP {
		err = tcp.CloseWrite()
	} else {
		_, err = conn.Write(nil)
	}
	err = errors.Join(err, conn.SetDeadline(time.Now().Add(relayTimeout)), json.NewDecoder(conn).Decode(&other))
	return other, err
}

func exchange(conn net.Conn, round int) error {
	sent := fmt.Appendf(nil, "%s %d\n", Marker, round)
	if err := conn.SetDeadline(time.Now().Add(relayTimeout)); err != nil {
		return err
	}
	if _, err := conn.Write(sent); err != nil {
		return err
	}
	received := make([]byte, len(sent))
	if _, err := io.ReadFull(conn, received); err != nil {
		return fmt.Errorf("round %d: %w", round, err)
	}
	if !bytes.Equal(sent, received) {
		return fmt.Errorf("%q came back as %q", sent, received)
	}
	return nil
}
