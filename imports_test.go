package filbert_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/filbertgrid/filbert/"

// A package may import its own subpackages, and packages of a later layer.
var layers = [][]string{
	{"cmd", "examples", "internal/faults"},
	{"grid"},
	{"imap", "cpsubsystem"},
	{"listeners"},
	{"internal/admin", "internal/membership", "internal/rig"},
	{"internal/transport", "internal/partition", "internal/codec"},
	{"internal/base", "internal/wire"},
}

func placeOf(t *testing.T, pkg string) (layer int, root string) {
	for layer, roots := range layers {
		if i := slices.IndexFunc(roots, func(root string) bool { return strings.HasPrefix(pkg+"/", module+root+"/") }); i >= 0 {
			return layer, roots[i]
		}
	}
	require.Fail(t, "a package is in no layer", pkg)
	return 0, ""
}

func TestImportsPointDown(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}`, "./...").Output()
	require.NoError(t, err)
	checked := 0
	for line := range strings.Lines(string(listing)) {
		importer, imported, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !strings.HasPrefix(imported, module) {
			continue
		}
		upper, upperRoot := placeOf(t, importer)
		lower, lowerRoot := placeOf(t, imported)
		assert.True(t, upper < lower || upperRoot == lowerRoot, "%s imports %s", importer, imported)
		checked++
	}
	assert.NotZero(t, checked)
}

func TestTheLibraryLeavesTheProcessAlone(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f",
		`{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`, "./grid").Output()
	require.NoError(t, err)
	require.NotEmpty(t, listing)
	intrusion := regexp.MustCompile(`"os/signal"|\bos\.(Exit|Stdout|Stderr)\b|\bfmt\.Print|\blog\.(Print|Fatal|Panic)|\bslog\.(Debug|Info|Warn|Error|SetDefault)\(`)
	for path := range strings.Lines(string(listing)) {
		assert.Empty(t, intrusion.FindString(read(t, strings.TrimSpace(path))), path)
	}
}
