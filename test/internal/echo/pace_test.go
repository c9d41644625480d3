package echo

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestPaceGoesOnWhileACallHangs(t *testing.T) {
	self := Identity{Cluster: "east", Pod: "web"}
	var arrivals atomic.Int32
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch arrivals.Add(1) {
		case 1:
			<-r.Context().Done()
		case 2:
			http.Error(w, "broken", http.StatusBadGateway)
		default:
			reply(w, self)
		}
	}))
	t.Cleanup(backend.Close)
	caller := httptest.NewServer(Handler(Identity{}))
	t.Cleanup(caller.Close)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, caller.URL+PacePath+"?"+RelayParameter+"="+backend.URL, http.NoBody)
	if err != nil {
		t.Fatal(err)
	}
	response, err := caller.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	calls := json.NewDecoder(response.Body)
	for answered, failed := false, false; !answered || !failed; {
		var call Call
		if err := calls.Decode(&call); err != nil {
			t.Fatal(err)
		}
		if call.Sent.IsZero() || call.Ended.Sub(call.Sent) >= relayTimeout {
			t.Fatalf("%+v came before an answer and a quick failure had", call)
		}
		answered, failed = answered || call.Identity == self, failed || call.Failure != ""
	}
}
