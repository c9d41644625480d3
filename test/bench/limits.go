package main

// The limits. A ratio compares Pilotfish with its floor: the same work done by a plain client, measured in the same run.
const (
	oneServiceRatio  = 1.1
	manyRatio        = 1.2
	propagationRatio = 1.25
	// admissionRatio has another floor: decoding the request's Services.
	admissionRatio = 1.5

	writesAtRest = 0
	residentMiB  = 80

	// unsharedMiB is residentMiB with ten times as many unshared Services in each remote.
	unsharedMiB = 120
	// These are for a link that names its namespaces.
	namespacesMiB = 80
	listsOfOthers = 0

	// These are for a fleet of peers. fleetChangeRatio compares the largest fleet with the smallest.
	fleetMiB         = 512
	fleetRestPercent = 5
	fleetChangeRatio = 2
	// listsOnConnecting is for each link and kind.
	listsOnConnecting = 1
	// writesOnReturning is for each link and Service: its status, and an Event.
	writesOnReturning = 2

	// growthRatio bounds how much faster than the objects written our CPU time and memory grow.
	growthRatio = 1.0
	// overtakingShare bounds how long a new change waits during a resync of everything, as a share of the resync's length.
	overtakingShare = 0.5
	// bystanderRatio bounds a namespace's delay while the worst tenant is at work, as a multiple
	// of its delay while nobody is.
	bystanderRatio = 3
)
