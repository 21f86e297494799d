package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/appstate-dev/appstate/internal/jsonstream"
)

// outputFormat is a value of -o. The empty one is the command's own plain form.
type outputFormat string

const (
	formatJSON outputFormat = "json"
	formatYAML outputFormat = "yaml"
	formatName outputFormat = "name"
)

// outputFlag is -o.
type outputFlag struct {
	format  outputFormat
	allowed []string
}

func addOutputFlag(cmd *cobra.Command, formats ...outputFormat) *outputFlag {
	o := &outputFlag{}
	for _, f := range formats {
		o.allowed = append(o.allowed, string(f))
	}
	cmd.Flags().VarP(o, "output", "o", "Output format: "+strings.Join(o.allowed, ", "))
	must(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(o.allowed, cobra.ShellCompDirectiveNoFileComp)))
	return o
}

func (o *outputFlag) String() string { return string(o.format) }
func (o *outputFlag) Type() string   { return "format" }

func (o *outputFlag) Set(text string) error {
	if !slices.Contains(o.allowed, text) {
		return fmt.Errorf("use one of %s", strings.Join(o.allowed, ", "))
	}
	o.format = outputFormat(text)
	return nil
}

// printDocument writes a value as indented JSON, or as YAML.
func printDocument[T any](w io.Writer, f outputFormat, value T) error {
	text, err := jsonstream.Encode(value, "  ")
	if err == nil && f == formatYAML {
		text, err = jsonToYAML(text)
	}
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// printManifest writes an object for kubectl, as YAML unless asked otherwise. A client-side
// apply copies the object into an annotation, so it warns if that would not fit.
func (a *app) printManifest(f outputFormat, object runtime.Object) error {
	// This allows for the annotation's name, and for a namespace that kubectl adds.
	const margin = 256
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	if len(text)+margin > apivalidation.TotalAnnotationSizeLimitB {
		a.notef("warning: this manifest has %d KiB, and a plain kubectl apply takes less than %d KiB: use kubectl apply --server-side, "+
			"or in Argo CD the sync option ServerSideApply=true", (len(text)+margin)>>10, apivalidation.TotalAnnotationSizeLimitB>>10)
	}
	return printDocument(a.Out, cmp.Or(f, formatYAML), object)
}

// printItem writes one value of a stream: a line of JSON, or a YAML document.
func printItem[T any](w io.Writer, f outputFormat, value T) error {
	if f == formatYAML {
		if _, err := io.WriteString(w, "---\n"); err != nil {
			return err
		}
		return printDocument(w, f, value)
	}
	text, err := jsonstream.Encode(value, "")
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// printTable writes aligned columns, and escapes each cell.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = escape(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

// escape spells as Go does whatever could steer a terminal or break a line.
func escape(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// count returns "1 key" or "2 keys".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// escapeControls leaves every legal key as it is, for scripts to pass back. Only a
// writer that bypasses the library can store one with a control character.
func escapeControls(key string) string {
	if strings.ContainsFunc(key, unicode.IsControl) {
		return escape(key)
	}
	return key
}
