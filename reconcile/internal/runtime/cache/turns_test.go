package cache

import (
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"
)

func TestATurnEndsWithAConnectionAndNoWaitIsEndless(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		one, start := make(turns, 1), time.Now()
		first, done := one.take(t.Context())
		httptrace.ContextClientTrace(first).GotConn(httptrace.GotConnInfo{})
		one.take(t.Context())
		if waited := time.Since(start); waited != 0 {
			t.Errorf("a watch waited %v behind one that had its connection", waited)
		}
		done() // This turn has ended already, and must not end the second.
		one.take(t.Context())
		if waited := time.Since(start); waited != maxTurnWait {
			t.Errorf("a watch waited %v behind one that got no connection, want %v", waited, maxTurnWait)
		}
	})
}
