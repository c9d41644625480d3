// Package link implements kubectl pilotfish link, mesh and unlink. It uses package survey and internal/plan/topology
// to list the Services that a change will delete.
//
// A link consists of a ServiceAccount and its roles in the linked cluster, and at home a Secret, a Role for that Secret
// and a RemoteCluster. The objects' names and labels follow from the link's name and home's cluster ID, so no
// command keeps a record. Each looks at what exists and does the rest, and can be run again after an interruption.
// A mesh is no more than such a link from each of its clusters to each other one.
package link

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

const defaultTimeout = 2 * time.Minute

var errTimeout = errors.New("--timeout must be more than zero, such as 2m")

// Commands returns the commands that make and remove links.
func Commands(env *cli.Env) []*cobra.Command {
	return []*cobra.Command{newLinkCommand(env), newMeshCommand(env), newUnlinkCommand(env)}
}
