// Command schema prints the JSON Schema of a Go struct, for the field schema in spec.types.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"

	"github.com/google/jsonschema-go/jsonschema"
)

// Settings is what the app decodes settings.json into. A field without omitempty is required.
type Settings struct {
	URL     string `json:"url" jsonschema:"where payments go"`
	Retries int    `json:"retries,omitempty"`
}

func printSchema(out io.Writer) error {
	schema, err := jsonschema.For[Settings](nil)
	if err != nil {
		return err
	}
	schema.Properties["url"].Format = "uri"
	return json.NewEncoder(out).Encode(schema)
}

func main() {
	if err := printSchema(os.Stdout); err != nil {
		log.Fatal(err)
	}
}
