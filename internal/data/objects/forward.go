package objects

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
)

// A launcher gives its hosts these variables beside AWS's own.
const (
	// Lent comes before the names of temporary credentials. A host cannot renew those, so it prefers its own.
	Lent = "DSORT_LENT_"
	// authoritiesVariable, with a number after it, holds a piece of the certificates in AWS_CA_BUNDLE.
	authoritiesVariable = "DSORT_STORE_CA_"

	// Linux starts no program with a variable of more than 128 KiB, and a system's whole bundle is larger.
	authoritiesPiece = 64 << 10
	maxAuthorities   = 512 << 10
)

// The variables of AWS's credentials.
const (
	KeyVariable    = "AWS_ACCESS_KEY_ID"
	SecretVariable = "AWS_SECRET_ACCESS_KEY"
	TokenVariable  = "AWS_SESSION_TOKEN"
)

// placeVariables mean the same on any host. Variables that name a profile or a file do not.
var placeVariables = []string{"AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}

// Forwarded returns the variables by which another host reaches the store that this process's environment names.
func Forwarded() (map[string]string, error) {
	values := map[string]string{}
	for _, name := range placeVariables {
		if value := os.Getenv(name); value != "" {
			values[name] = value
		}
	}
	if os.Getenv(KeyVariable) != "" {
		prefix := ""
		if os.Getenv(TokenVariable) != "" {
			prefix = Lent
		}
		// The token goes even if it is empty, since a host's own token would not go with these keys.
		for _, name := range []string{KeyVariable, SecretVariable, TokenVariable} {
			values[prefix+name] = os.Getenv(name)
		}
	}
	certificates, err := certificatesIn(os.Getenv("AWS_CA_BUNDLE"))
	if err != nil {
		return nil, fmt.Errorf("cannot give AWS_CA_BUNDLE to the hosts: %w", err)
	}
	for i, piece := range slices.Collect(slices.Chunk(certificates, authoritiesPiece)) {
		values[fmt.Sprint(authoritiesVariable, i)] = string(piece)
	}
	return values, nil
}

// certificatesIn leaves out all else that a file may hold, such as a private key.
func certificatesIn(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var certificates []byte
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	switch {
	case len(certificates) == 0:
		return nil, fmt.Errorf("%s holds no certificate in PEM form", path)
	case len(certificates) > maxAuthorities:
		return nil, fmt.Errorf("%s holds more than %d KiB of certificates; keep only the store's authority",
			path, maxAuthorities>>10)
	}
	return certificates, nil
}

// ForwardedAuthorities returns the certificates that a launcher has given this host, in PEM form.
func ForwardedAuthorities() []byte {
	var certificates bytes.Buffer
	for i := range maxAuthorities / authoritiesPiece {
		certificates.WriteString(os.Getenv(fmt.Sprint(authoritiesVariable, i)))
	}
	return certificates.Bytes()
}
