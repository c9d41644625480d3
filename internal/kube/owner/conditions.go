package owner

import "pilotfish.dev/pilotfish/api"

// ServiceConditions returns the types of the conditions that Pilotfish writes on a Service.
func ServiceConditions() []string {
	return []string{api.ConditionFollowed, api.ConditionMerged, api.ConditionEndpointsSynced, api.ConditionWeighted, api.ConditionExposed}
}
