package status

import "pilotfish.dev/pilotfish/internal/plugin/cli"

// shareTable has a row for each cluster of each weighted Service, or is empty if there is none.
func (r Report) shareTable(p cli.Palette) string {
	header := []string{"weighted service", "cluster", "asked", "in effect", "passed on, because"}
	var rows [][]cli.Cell
	anyPassed := false
	for _, svc := range r.Services {
		if svc.Shares == nil {
			continue
		}
		for _, share := range svc.Shares.Clusters {
			given := cli.Cell{Text: "?", Tone: cli.Caution}
			if share.Given != nil {
				given.Text = share.Given.String()
				if *share.Given == share.Asked {
					given.Tone = cli.Plain
				}
			}
			anyPassed = anyPassed || share.Passed != ""
			rows = append(rows, []cli.Cell{{Text: svc.subject()}, {Text: share.Name}, {Text: share.Asked.String()}, given, {Text: share.Passed}})
		}
	}
	if len(rows) == 0 {
		return ""
	}
	if !anyPassed {
		header[len(header)-1] = ""
	}
	return p.Table(header, rows)
}
