package webhook

import (
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

func TestARepeatedApplyLeavesTheStoredObject(t *testing.T) {
	const (
		firstApply = `{"manager":"kubectl","time":"2030-01-01T00:00:00Z","fieldsV1":{"f:spec":{}},"future":1}`
		status     = `{"manager":"pilotfish","time":"2030-01-01T00:00:01Z","fieldsV1":{"f:status":{}}}`
		laterApply = `{"manager":"kubectl","time":"2030-01-01T00:00:02Z","fieldsV1":{"f:spec":{}},"future":1}`
		newManager = `{"manager":"helm","time":"2030-01-01T00:00:02Z","fieldsV1":{"f:spec":{}}}`
	)
	managed := func(object []byte, entries string) []byte {
		return merged(t, object, `{"metadata":{"managedFields":[`+entries+`]}}`)
	}
	stored := managed(admit(t, reroutePath, creation(web)), firstApply+","+status)
	for _, tc := range []struct{ name, change, arrives, want string }{
		{"nothing changes", `{}`, status + "," + laterApply, firstApply + "," + status},
		{"another field changes", `{"spec":{"type":"NodePort"}}`, status + "," + laterApply, status + "," + laterApply},
		{"a field that no decision reads changes", `{"spec":{"sessionAffinity":"ClientIP"}}`, status + "," + laterApply, status + "," + laterApply},
		{"the owner changes", `{}`, status + "," + newManager, status + "," + newManager},
	} {
		changed := merged(t, stored, tc.change)
		sent := managed(merged(t, changed, `{"spec":{"selector":{"app":"web"}}}`), tc.arrives)
		if got, want := admit(t, reroutePath, update(stored, sent)), managed(changed, tc.want); !jsonpatch.Equal(got, want) {
			t.Errorf("%s: got\n%s\nwant\n%s", tc.name, got, want)
		}
	}
}
