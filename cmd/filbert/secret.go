package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/filbertgrid/filbert/internal/base"
	"github.com/filbertgrid/filbert/internal/transport"
)

const maxSecretBytes = 64 << 10

// secret tidies the Secret, as grid.Config does.
func (g *globals) secret() (secret string, err error) {
	secret, source := os.Getenv("FILBERT_SECRET"), "$FILBERT_SECRET"
	switch {
	case g.SecretFile != nil && (*g.SecretFile != "" || secret == ""):
		if secret, err = readSecret(*g.SecretFile); err != nil {
			return "", fmt.Errorf("--secret-file or $FILBERT_SECRET_FILE: %w", err)
		}
		source = fmt.Sprintf("%q", *g.SecretFile)
	case secret == "":
		return "", nil
	}
	if secret = base.TidySecret(secret); len(secret) < transport.MinSecretBytes {
		return "", fmt.Errorf("the Secret in %s is too short; use %d random bytes or more, as from `openssl rand -base64 32`",
			source, transport.MinSecretBytes)
	}
	return secret, nil
}

func readSecret(path string) (string, error) {
	if path == "" {
		return "", errors.New("it is blank, as from a variable that is not set; give a path, or leave it out")
	}
	file, err := os.Open(path)
	if err != nil {
		// Without the path, which may be the Secret itself.
		return "", fmt.Errorf("%w; give the path of a file that holds the Secret", errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	content, err := readAtMost(file, maxSecretBytes)
	if isUTF16(content) {
		return "", fmt.Errorf("%q is UTF-16 text; save it as UTF-8", path)
	}
	return string(content), err
}

// isUTF16 tells what Windows PowerShell writes from random bytes that begin like it.
func isUTF16(content []byte) bool {
	marked := bytes.HasPrefix(content, []byte("\xff\xfe")) || bytes.HasPrefix(content, []byte("\xfe\xff"))
	return marked && bytes.Count(content, []byte{0}) > len(content)/3
}
