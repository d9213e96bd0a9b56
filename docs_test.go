package filbert_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// filesEndingIn maps the path of each such file in the repository to its text.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, suffix) {
			files[path] = read(t, path)
		}
		return err
	}))
	return files
}

func TestTheReadmeProgramRuns(t *testing.T) {
	program := regexp.MustCompile("(?s)```go\r?\n(package main.*?)```").FindStringSubmatch(read(t, "README.md"))
	require.NotNil(t, program)
	path := filepath.Join(t.TempDir(), "main.go")
	require.NoError(t, os.WriteFile(path, []byte(program[1]), 0o600))
	output, err := exec.CommandContext(t.Context(), "go", "run", path).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, "seat 7 is free again\n", string(output))
}

func TestEveryTestThatTheDocsNameExists(t *testing.T) {
	declared := map[string]bool{}
	for _, source := range filesEndingIn(t, "_test.go") {
		for _, match := range regexp.MustCompile(`(?m)^func (\w+)\(`).FindAllStringSubmatch(source, -1) {
			declared[match[1]] = true
		}
	}
	for path, page := range filesEndingIn(t, ".md") {
		for _, match := range regexp.MustCompile("`((?:Test|Fuzz)[A-Z]\\w*)`").FindAllStringSubmatch(page, -1) {
			assert.True(t, declared[match[1]], "%s names %s", path, match[1])
		}
	}
}

func TestEveryLinkInTheDocsLeadsToAFile(t *testing.T) {
	for path, page := range filesEndingIn(t, ".md") {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`").ReplaceAllString(page, "")
		for _, match := range regexp.MustCompile(`\]\(([^:)#]+)[)#]`).FindAllStringSubmatch(prose, -1) {
			_, err := os.Stat(filepath.Join(filepath.Dir(path), match[1]))
			assert.NoError(t, err, path)
		}
	}
}
