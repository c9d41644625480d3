package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// Format is the value of --output.
type Format string

// The formats. Each command renders Text in its own way.
const (
	Text Format = ""
	JSON Format = "json"
	YAML Format = "yaml"
)

// Bind adds --output to a command.
func (f *Format) Bind(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "Output format: json or yaml")
	CompleteFlag(cmd, "output", cobra.FixedCompletions([]string{string(JSON), string(YAML)}, cobra.ShellCompDirectiveNoFileComp))
}

// Set implements pflag.Value.
func (f *Format) Set(value string) error {
	format := Format(strings.ToLower(value))
	if format != JSON && format != YAML {
		return errors.New("use json or yaml, or leave the flag out for text")
	}
	*f = format
	return nil
}

// String implements pflag.Value.
func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Show writes a command's result in the chosen format. text renders it for people.
func Show[T any](out io.Writer, format Format, result T, text func(Palette) string) error {
	if format != Text {
		return Print(out, format, result)
	}
	_, err := io.WriteString(out, text(PaletteFor(out)))
	return err
}

// Print writes one document, as YAML if that is the format and otherwise as JSON.
func Print[T any](out io.Writer, format Format, document T) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "    ")
	if err := encoder.Encode(document); err != nil {
		return err
	}
	data := escapeControls(encoded.String())
	if format == YAML {
		var err error
		if data, err = yaml.JSONToYAML(data); err != nil {
			return err
		}
	}
	_, err := out.Write(data)
	return err
}

// escapeControls escapes the control characters from DEL upwards. encoding/json lets them through, but a terminal
// may act on them, and a YAML parser refuses them.
func escapeControls(document string) []byte {
	escaped := make([]byte, 0, len(document))
	for _, r := range document {
		if r != '\n' && utf16.RuneLen(r) == 1 && !unicode.IsGraphic(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}
