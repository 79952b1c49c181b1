package auth

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTokenNeverPrints(t *testing.T) {
	holder := struct{ Token Token }{"secret"}
	asJSON, err := json.Marshal(holder)
	must(t, err)
	text := fmt.Sprintf("%v %+v %#v %q %s", holder, holder, holder, holder.Token, asJSON)
	if strings.Contains(text, "secret") {
		t.Error(text)
	}
}

func TestLoadFilesAsUsersSaveThem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	const good = "0123456789abcdef"
	for content, complaint := range map[string]string{
		good: "", "\ufeff" + good + "\r\n": "", "\n  " + good + "\t\n\n": "",
		good[1:] + "\n": "at least 16 characters", strings.Repeat("é", 15): "at least 16 characters",
		" \r\n": "empty", "\xff\xfea\x00b\x00": "UTF-16", strings.Repeat("a", 5000): "over 4096",
	} {
		must(t, os.WriteFile(path, []byte(content), 0o600))
		token, _, err := LoadOrCreate(path)
		if complaint == "" && token != good || complaint != "" && !strings.Contains(fmt.Sprint(err), complaint) {
			t.Errorf("%.20q: got %q, %v", content, string(token), err)
		}
	}
}

func TestOnlyAPrivateFileHoldsAToken(t *testing.T) {
	// Kubernetes mounts each key of a secret as a link to its file.
	file, link := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "token")
	must(t, errors.Join(os.WriteFile(file, []byte(NewToken()), 0o600), os.Symlink(file, link)))
	modes := map[os.FileMode]bool{0o600: true, 0o400: true, 0o640: false, 0o604: false, 0o620: false}
	for mode, private := range modes {
		must(t, os.Chmod(file, mode))
		_, _, err := LoadOrCreate(link)
		if private && err != nil || !private && !strings.Contains(fmt.Sprint(err), "open to other users") {
			t.Errorf("mode %v: %v", mode, err)
		}
	}
}

func TestLoadPrefersFileThenEnvironmentThenDefault(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv(Env, "")
	if _, _, err := Load(""); !strings.Contains(fmt.Sprint(err), "copy the master's") {
		t.Errorf("with no token: %v", err)
	}
	made, path, err := LoadOrCreate("")
	must(t, err)
	t.Setenv(Env, "short")
	if _, _, err := LoadOrCreate(""); !strings.Contains(fmt.Sprint(err), Env+" is too short") {
		t.Errorf("with a short token: %v", err)
	}
	t.Setenv(Env, " another long token\r\n")
	if token, source, _ := Load(""); token != "another long token" || source != Env {
		t.Errorf("got %q from %s", string(token), source)
	}
	if token, source, _ := Load(path); token != made || source != path {
		t.Errorf("got %q from %s", string(token), source)
	}
}

func TestRacingCreatorsAgree(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "token")
	var tokens [8]Token
	var racers sync.WaitGroup
	for i := range tokens {
		racers.Go(func() { tokens[i], _, _ = LoadOrCreate(path) })
	}
	racers.Wait()
	for _, token := range tokens {
		if token == "" || token != tokens[0] {
			t.Fatal("the tokens differ")
		}
	}
	info, err := os.Stat(path)
	must(t, err)
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 || info.Mode() != 0o600 {
		t.Errorf("%d files, mode %v", len(entries), info.Mode())
	}
}

// handshake returns what each end makes of the other.
func handshake(t *testing.T, server, client *tls.Config) (atServer, atClient error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", server)
	must(t, err)
	defer func() { _ = listener.Close() }()
	verdict := make(chan error)
	go func() {
		conn, err := listener.Accept()
		if err == nil {
			defer func() { _ = conn.Close() }()
			_, err = conn.Write([]byte{1})
		}
		verdict <- err
	}()
	socket, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer func() { _ = socket.Close() }()
	_, err = io.ReadFull(tls.Client(socket, client), make([]byte, 1))
	return Explain(<-verdict), Explain(err)
}

func TestHandshake(t *testing.T) {
	token := NewToken()
	skewed := token.ClientTLS("v1")
	skewed.Time = func() time.Time { return time.Now().AddDate(-30, 0, 0) }
	trusting := NewToken().ClientTLS("v1")
	trusting.VerifyConnection = nil
	for name, c := range map[string]struct {
		client *tls.Config
		want   error
	}{
		"same token":              {token.ClientTLS("v1"), nil},
		"clocks apart":            {skewed, nil},
		"wrong token":             {NewToken().ClientTLS("v1"), ErrWrongToken},
		"wrong token, no checks":  {trusting, ErrWrongToken},
		"no certificate":          {&tls.Config{InsecureSkipVerify: true, NextProtos: []string{"v1"}}, ErrWrongToken},
		"another protocol":        {token.ClientTLS("v2"), ErrWrongProtocol},
		"an older version of TLS": {&tls.Config{MaxVersion: tls.VersionTLS12, ServerName: "x"}, ErrWrongProtocol},
	} {
		atServer, atClient := handshake(t, token.ServerTLS("v1"), c.client)
		if !errors.Is(atServer, c.want) || !errors.Is(atClient, c.want) {
			t.Errorf("%s: server %v, client %v; want %v", name, atServer, atClient, c.want)
		}
	}
}
