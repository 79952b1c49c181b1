// Package auth authenticates a job's processes to each other by their shared token.
package auth

import (
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"
)

// Env names the environment variable that may hold the token.
const Env = "DSORT_TOKEN"

const (
	// minLength is in characters. Whoever can reach a port can test guesses offline, so a short token
	// protects nothing.
	minLength   = 16
	maxFileSize = 4096
	hidden      = "[token]"
)

var errNoToken = errors.New("no token")

// Token is the secret that a job's processes share. It prints and marshals as
// a placeholder; only a conversion to string reveals it.
type Token string

// NewToken returns a token of at least 128 random bits.
func NewToken() Token { return Token(rand.Text()) }

// Check refuses a token that is short enough to guess.
func (t Token) Check() error {
	if utf8.RuneCountInString(string(t)) < minLength {
		return fmt.Errorf("a token needs at least %d characters, since a shorter one can be guessed", minLength)
	}
	return nil
}

// String returns a placeholder.
func (Token) String() string { return hidden }

// GoString returns a placeholder.
func (Token) GoString() string { return hidden }

// MarshalJSON returns a placeholder.
func (Token) MarshalJSON() ([]byte, error) { return []byte(`"` + hidden + `"`), nil }

// Key derives a key that is unrelated to the key for any other purpose.
func (t Token) Key(purpose string) [32]byte {
	key, err := hkdf.Key(sha256.New, []byte(t), []byte("dsort"), purpose, 32)
	if err != nil {
		panic(err) // HKDF-SHA-256 can always yield 32 bytes
	}
	return [32]byte(key)
}

// defaultPath returns dsort/token in the user's config directory.
func defaultPath() (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", fmt.Errorf("no place for the token: %w; set %s or pass --token-file", err, Env)
	}
	return filepath.Join(dir, "dsort", "token"), nil
}

// Load reads the token from file if that is given, else from DSORT_TOKEN, else
// from defaultPath. source is the path or "DSORT_TOKEN".
func Load(file string) (token Token, source string, err error) {
	if file == "" {
		if token := clean(os.Getenv(Env)); token != "" {
			if err := token.Check(); err != nil {
				return "", Env, fmt.Errorf("%s is too short: %w; unset it, and `dsort token` makes one", Env, err)
			}
			return token, Env, nil
		}
		if file, err = defaultPath(); err != nil {
			return "", "", err
		}
	}
	token, err = read(file)
	return token, file, err
}

// LoadOrCreate is Load, but makes the file if it is missing. Processes that
// race to make it all get the same token.
func LoadOrCreate(file string) (token Token, source string, err error) {
	token, source, err = Load(file)
	if !errors.Is(err, errNoToken) {
		return token, source, err
	}
	if err := create(source); err != nil {
		return "", source, fmt.Errorf("cannot make the token %s: %w; set %s or pass --token-file", source, err, Env)
	}
	return Load(source)
}

func clean(text string) Token {
	return Token(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")))
}

func read(path string) (Token, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%w at %s: copy the master's token file there, "+
			"or set %s to what `dsort token` prints on the master", errNoToken, path, Env)
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	info, statErr := file.Stat()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err := errors.Join(statErr, err, file.Close()); err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	token := clean(string(data))
	switch {
	case len(data) > maxFileSize:
		return "", fmt.Errorf("%s is no token file: it is over %d bytes", path, maxFileSize)
	case strings.ContainsRune(string(token), 0):
		return "", fmt.Errorf("the token file %s is UTF-16 or binary: save it as plain UTF-8 text", path)
	case token == "":
		return "", fmt.Errorf("the token file %s is empty: copy the master's token there, or remove it", path)
	case token.Check() != nil:
		return "", fmt.Errorf("the token in %s is too short: %w; remove the file, and `dsort token` makes a random one",
			path, token.Check())
	// A pipe, as from a secret manager, keeps nothing for others to read.
	case info.Mode().IsRegular() && info.Mode()&0o066 != 0:
		return "", fmt.Errorf("the token file %s is open to other users (mode %03o): run `chmod 600` on it, "+
			"or put the token in %s", path, info.Mode().Perm(), Env)
	}
	return token, nil
}

// create writes a file that is private from its first moment, and links it into place, since a link, unlike a
// rename, never replaces the token of a process that came first.
func create(path string) (err error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".token-*")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(draft.Name())) }()
	_, err = draft.WriteString(string(NewToken()) + "\n")
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Link(draft.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
