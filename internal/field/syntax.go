package field

import (
	"cmp"
	"path"
	"strings"

	"github.com/appstate-dev/appstate/apis/v1alpha1"
)

// Syntax says how to read a value. The zero value is strict JSON, or else one YAML document.
type Syntax struct {
	Format v1alpha1.ItemFormat
	// Document counts documents from 1. At 0 none has been picked.
	Document int
}

// formatOfName is looked up by a file's whole name, and then by its extension.
var formatOfName = map[string]v1alpha1.ItemFormat{
	".json": v1alpha1.ItemFormatJSON, ".jsonc": v1alpha1.ItemFormatJSON, ".json5": v1alpha1.ItemFormatJSON5,
	".yaml": v1alpha1.ItemFormatYAML, ".yml": v1alpha1.ItemFormatYAML,
	".toml": v1alpha1.ItemFormatTOML, ".properties": v1alpha1.ItemFormatProperties,
	".ini": v1alpha1.ItemFormatINI, ".cfg": v1alpha1.ItemFormatINI, ".cnf": v1alpha1.ItemFormatINI, ".editorconfig": v1alpha1.ItemFormatINI,
	"setup.cfg": v1alpha1.ItemFormatPython, "alembic.ini": v1alpha1.ItemFormatPython, "airflow.cfg": v1alpha1.ItemFormatPython,
	"php.ini": v1alpha1.ItemFormatPHP, "my.cnf": v1alpha1.ItemFormatMySQL, "my.ini": v1alpha1.ItemFormatMySQL,
	"gitconfig": v1alpha1.ItemFormatGit, ".gitconfig": v1alpha1.ItemFormatGit, ".gitmodules": v1alpha1.ItemFormatGit,
}

// SyntaxOf returns the syntax that an item states, or that its key's name implies.
func SyntaxOf(item v1alpha1.ProjectionItem) Syntax {
	name := strings.ToLower(path.Base(item.Key))
	s := Syntax{Format: cmp.Or(item.Format, formatOfName[name], formatOfName[path.Ext(name)])}
	if item.Document != nil {
		if s.Document = int(*item.Document) + 1; s.Format == "" || s.Format == v1alpha1.ItemFormatJSON {
			s.Format = v1alpha1.ItemFormatYAML
		}
	}
	return s
}
