package objects

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"os"
	"slices"
)

const (
	// authoritiesVariable, with a number after it, gives a host a piece of the certificates in AWS_CA_BUNDLE.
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

// placeVariables mean the same on any host. Variables that name a profile or a file do not. The SDK prefers the second
// of each pair, so a host's own would win unless that were sent too.
var placeVariables = [][2]string{{"AWS_DEFAULT_REGION", "AWS_REGION"}, {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"}}

// Forwarded returns the variables by which another host reaches the store that this process's environment names.
// Temporary credentials are not among them. A host that needs those asks for a [Loan].
func Forwarded() (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range placeVariables {
		value := ""
		for _, name := range pair {
			if value = cmp.Or(os.Getenv(name), value); value != "" {
				values[name] = value
			}
		}
	}
	if os.Getenv(KeyVariable) != "" && os.Getenv(TokenVariable) == "" {
		// The empty token goes too, since a host's own token would not go with these keys.
		for _, name := range []string{KeyVariable, SecretVariable, TokenVariable} {
			values[name] = os.Getenv(name)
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
