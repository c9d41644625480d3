package explain

import (
	"strings"

	"pilotfish.dev/pilotfish/internal/plugin/cli"
)

// node is a line of the tree: "label: detail", with the label in a tone.
type node struct {
	tone          cli.Tone
	label, detail string
	children      []node
}

func (n *node) add(tone cli.Tone, label, detail string, children ...node) {
	n.children = append(n.children, node{tone, label, detail, children})
}

func (n *node) addProblem(p *Problem) {
	if p != nil {
		n.add(cli.Bad, string(p.Reason), p.Message)
	}
}

func (n *node) text(p cli.Palette) string {
	var out strings.Builder
	n.write(&out, p, "", "")
	return out.String()
}

func (n *node) write(out *strings.Builder, p cli.Palette, branch, indent string) {
	out.WriteString(p.Paint(cli.Faint, branch) + p.Paint(n.tone, n.label))
	if n.detail != "" {
		out.WriteString(": " + cli.Printable(n.detail))
	}
	out.WriteByte('\n')
	for i, child := range n.children {
		if i < len(n.children)-1 {
			child.write(out, p, indent+"├─ ", indent+"│  ")
		} else {
			child.write(out, p, indent+"└─ ", indent+"   ")
		}
	}
}
