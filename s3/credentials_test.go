package s3

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/test/teststore"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// issuer gives out tokens that hold for an hour, and is a store that takes only those.
type issuer struct {
	// tellsEnd is false for credentials from a file.
	tellsEnd          bool
	downUntil         time.Time
	fetches, refusals int
}

func (i *issuer) fetch(context.Context) (aws.Credentials, error) {
	if i.fetches++; time.Now().Before(i.downUntil) {
		return aws.Credentials{}, errors.New("the issuer is down")
	}
	end := time.Now().Add(time.Hour)
	return aws.Credentials{
		AccessKeyID: teststore.Key, SecretAccessKey: "secret", SessionToken: end.Format(time.RFC3339),
		CanExpire: i.tellsEnd, Expires: end,
	}, nil
}

// inMinIO is a key for which the issuer answers as MinIO does.
const inMinIO = "minio"

func hasExpired(r *http.Request) bool {
	end, _ := time.Parse(time.RFC3339, r.Header.Get(tokenHeader))
	return !time.Now().Before(end)
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !hasExpired(r) {
		return
	}
	switch i.refusals++; {
	case strings.HasSuffix(r.URL.Path, inMinIO):
		w.Header().Set("X-Minio-Error-Code", "InvalidAccessKeyId")
		w.WriteHeader(http.StatusForbidden)
	case r.Method == http.MethodHead:
		w.WriteHeader(http.StatusBadRequest)
	default:
		teststore.Refuse(w, http.StatusBadRequest, "ExpiredToken")
	}
}

func serverWith(t *testing.T, fetch func(context.Context) (aws.Credentials, error), store http.HandlerFunc) *server {
	keys, err := newKeyring(fetch)
	check(t, err)
	return newServer(aws.Config{
		BaseEndpoint: new("http://127.0.0.1"), Region: defaultRegion, HTTPClient: serving(store),
	}, keys)
}

func (s *server) requestIn(t *testing.T) *request {
	return s.newRequest(objects.Store{Context: t.Context(), StallTimeout: 2 * time.Minute})
}

// hereAndOnAHost runs a test with a process that has the issuer's credentials, and with one that borrows them.
func hereAndOnAHost(t *testing.T, tellsEnd bool, test func(*testing.T, *issuer, *server)) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{tellsEnd: tellsEnd}
		test(t, i, serverWith(t, i.fetch, i.ServeHTTP))
	})
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{tellsEnd: tellsEnd}
		borrowFrom(t, serverWith(t, i.fetch, nil).lend)
		test(t, i, serverWith(t, noCredentials, i.ServeHTTP))
	})
}

func TestCredentialsAreRenewedAheadOfTheirEnd(t *testing.T) {
	hereAndOnAHost(t, true, func(t *testing.T, i *issuer, s *server) {
		i.downUntil = time.Now().Add(57 * time.Minute)
		for range 3 * 60 {
			time.Sleep(time.Minute)
			check(t, s.requestIn(t).Delete(key, ""))
		}
		if i.refusals > 0 || i.fetches > 6 {
			t.Errorf("%d fetches, and %d refusals", i.fetches, i.refusals)
		}
	})
}

func TestExpiredCredentialsAreWaitedFor(t *testing.T) {
	for name, ask := range map[string]func(*request) error{
		"DELETE": func(r *request) error { return r.Delete(key, "") },
		"HEAD": func(r *request) error {
			_, err := r.Head(key)
			return err
		},
		"HEAD in MinIO": func(r *request) error {
			_, err := r.Head(key.WithKey(inMinIO))
			return err
		},
	} {
		hereAndOnAHost(t, false, func(t *testing.T, i *issuer, s *server) {
			check(t, ask(s.requestIn(t)))
			time.Sleep(time.Hour)
			i.downUntil = time.Now().Add(time.Minute)
			check(t, ask(s.requestIn(t)))
			time.Sleep(time.Hour)
			i.downUntil = time.Now().Add(time.Hour)
			if err := ask(s.requestIn(t)); err == nil || !strings.Contains(err.Error(), "the issuer is down") {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func TestASessionIsAskedForWithRenewedCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var i issuer
		var store teststore.Server
		s := serverWith(t, i.fetch, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("session") && hasExpired(r) {
				teststore.Refuse(w, http.StatusBadRequest, "ExpiredToken")
			} else {
				store.ServeHTTP(w, r)
			}
		})
		for range 2 {
			check(t, s.requestIn(t).Delete(location.Object{Bucket: teststore.Directory, Key: "key"}, ""))
			time.Sleep(time.Hour)
		}
	})
}

func TestARenewalDoesNotFallBackOnAnotherIdentity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var i issuer
		source := "a file"
		s := serverWith(t, func(ctx context.Context) (aws.Credentials, error) {
			fresh, err := i.fetch(ctx)
			fresh.Source = source
			return fresh, err
		}, i.ServeHTTP)
		source = "the host's role"
		time.Sleep(time.Hour)
		if err := s.requestIn(t).Delete(key, ""); err == nil {
			t.Error("the request has had the role's credentials")
		}
	})
}

func TestALauncherLendsOnlyTemporaryCredentialsThatItsEnvironmentNames(t *testing.T) {
	const keys = "aws_access_key_id=a\naws_secret_access_key=b\n"
	files := []string{
		"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=",
		"AWS_CONFIG_FILE=" + writeFile(t, "[profile temporary]\nregion=far\nendpoint_url=http://127.0.0.1:1\n"),
		"AWS_SHARED_CREDENTIALS_FILE=" + writeFile(t, "[default]\n"+keys+"aws_session_token=unnamed\n"+
			"[lasting]\n"+keys+"[temporary]\n"+keys+"aws_session_token=c\n"),
	}
	for _, c := range []struct {
		settings []string
		want     objects.Loan
		fails    bool
	}{
		{settings: files},
		{settings: slices.Concat(files, []string{"AWS_SESSION_TOKEN=left over"})},
		{settings: slices.Concat(files, []string{"AWS_PROFILE=lasting"}), fails: true},
		{
			settings: slices.Concat(files, []string{"AWS_PROFILE=temporary"}),
			want:     objects.Loan{Key: "a", Secret: "b", Token: "c", Region: "far", Endpoint: "http://127.0.0.1:1"},
		},
		{
			settings: []string{"AWS_SESSION_TOKEN=c"},
			want:     objects.Loan{Key: teststore.Key, Secret: teststore.Secret, Token: "c", IsFinal: true},
		},
	} {
		useStore(t, "", c.settings...)
		if got, err := lender(offline)(t.Context()); got != c.want || (err != nil) != c.fails {
			t.Errorf("%s: got %+v, %v", c.settings[len(c.settings)-1], got, err)
		}
	}
}

func TestAProfileWithoutKeysDoesNotLendTheMachinesRole(t *testing.T) {
	useStore(t, "", "AWS_PROFILE=only-a-region", "AWS_WEB_IDENTITY_TOKEN_FILE=/token")
	for source, want := range map[string]bool{
		"EC2RoleProvider": false, "CredentialsEndpointProvider": false, "WebIdentityCredentials": false,
		"SSOProvider": true, "AssumeRoleProvider": true,
	} {
		if got := isNamed(aws.Credentials{Source: source}); got != want {
			t.Errorf("%s: got %v", source, got)
		}
	}
}

func TestAHostReturnsToItsOwnRoleWhenALoanEnds(t *testing.T) {
	borrowFrom(t, func(context.Context) (objects.Loan, error) {
		return objects.Loan{Key: "a", Secret: "b", Token: "lent", IsFinal: true}, nil
	})
	failure := errors.New("throttled")
	k, err := newKeyring(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: "c", SecretAccessKey: "d", SessionToken: "own"}, failure
	})
	check(t, err)
	k.accept()
	failure = nil
	tryAgain := k.refuse(t.Context(), "lent", expired)
	if current, _ := k.held(); !tryAgain || current.SessionToken != "own" {
		t.Errorf("got %v and the token %q", tryAgain, current.SessionToken)
	}
}

func TestAMalformedCredentialProcessIsNotQuoted(t *testing.T) {
	useStore(t, "", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=",
		"AWS_CONFIG_FILE="+writeFile(t, "[default]\ncredential_process=echo "+teststore.Secret+"\n"))
	if _, err := offline(); err == nil || strings.Contains(err.Error(), teststore.Secret) ||
		!strings.Contains(err.Error(), "credential_process") {
		t.Errorf("got %v", err)
	}
}

func TestTheLaunchersPlaceReplacesAHosts(t *testing.T) {
	useStore(t, "http://127.0.0.1:1", "AWS_DEFAULT_REGION=launchers")
	becomeHost(t, "AWS_ENDPOINT_URL_S3=http://127.0.0.1:2", "AWS_REGION=hosts")
	s, err := offline()
	check(t, err)
	if got := s.sdk.Options(); got.Region != "launchers" || *got.BaseEndpoint != "http://127.0.0.1:1" {
		t.Errorf("the host uses %s in %s", *got.BaseEndpoint, got.Region)
	}
}

func TestCredentialsThatWereNeverGoodFailAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stale, start := aws.Credentials{AccessKeyID: "key", SecretAccessKey: "secret", SessionToken: "old"}, time.Now()
		s := serverWith(t, func(context.Context) (aws.Credentials, error) { return stale, nil }, (&issuer{}).ServeHTTP)
		if err := s.requestIn(t).Delete(key, ""); err == nil || time.Since(start) > 0 {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

// useStore gives the process the settings of a store on loopback, and no other source of credentials.
func useStore(t *testing.T, endpoint string, settings ...string) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "") // this restores the variable in the end
			check(t, os.Unsetenv(name))
		}
	}
	for _, setting := range append(teststore.Environment(endpoint), settings...) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

// becomeHost replaces the process's settings by a host's own, and adds what it would have forwarded.
func becomeHost(t *testing.T, settings ...string) {
	forwarded, err := objects.Forwarded()
	check(t, err)
	useStore(t, "", append([]string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="}, settings...)...)
	for name, value := range forwarded {
		t.Setenv(name, value)
	}
}

func borrowFrom(t *testing.T, lender objects.Lender) {
	objects.BorrowFrom(lender)
	t.Cleanup(func() { objects.BorrowFrom(objects.NoLoan) })
}

func noCredentials(context.Context) (aws.Credentials, error) {
	return aws.Credentials{}, errors.New("this host has none")
}

// offline returns a client that can dial nothing.
func offline() (*server, error) {
	return connect(func(transport *http.Transport) {
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) { return nil, net.ErrClosed }
	})
}

// deleteAfterConnecting can dial nothing but the store, whatever else the SDK may want to reach.
func deleteAfterConnecting(t *testing.T, store *httptest.Server) *server {
	t.Helper()
	s, err := connect(func(transport *http.Transport) {
		tune(transport)
		transport.Proxy = nil
		dial := transport.DialContext
		transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			if address != store.Listener.Addr().String() {
				return nil, fmt.Errorf("%s is not the test's store", address)
			}
			return dial(ctx, network, address)
		}
	})
	check(t, err)
	check(t, s.requestIn(t).Delete(key, ""))
	return s
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAHostPrefersItsOwnRoleToALentToken(t *testing.T) {
	for _, c := range []struct {
		name             string
		hasRole, refuses bool
		want             []string
	}{
		{"a role", true, false, []string{"own"}},
		{"no role", false, false, []string{"lent"}},
		{"a role without the right", true, true, []string{"own", "lent"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			tokens := make(chan string, 10)
			store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("Action") == "AssumeRoleWithWebIdentity" {
					fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
						<AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>
						<SessionToken>own</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration>
						</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`)
					return
				}
				if tokens <- r.Header.Get(tokenHeader); c.refuses && r.Header.Get(tokenHeader) == "own" {
					teststore.Refuse(w, http.StatusForbidden, "AccessDenied")
				}
			}))
			defer store.Close()
			useStore(t, store.URL, "AWS_SESSION_TOKEN=lent")
			launcher, err := offline()
			check(t, err)
			loan, err := launcher.lend(t.Context())
			check(t, err)
			borrowFrom(t, func(context.Context) (objects.Loan, error) { return loan, nil })
			var role []string // with no region, which the role's issuer needs
			if c.hasRole {
				role = []string{
					"AWS_ROLE_ARN=arn:aws:iam::1:role/r", "AWS_WEB_IDENTITY_TOKEN_FILE=" + writeFile(t, "t"),
					"AWS_ENDPOINT_URL_STS=" + store.URL,
				}
			}
			becomeHost(t, role...)
			s := deleteAfterConnecting(t, store)
			var got []string
			for len(tokens) > 0 {
				got = append(got, <-tokens)
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("the store was shown %q, want %q (%v)", got, c.want, s.keys.failure)
			}
		})
	}
}

func TestAHostTrustsTheLaunchersAuthorities(t *testing.T) {
	store := httptest.NewTLSServer(&teststore.Server{})
	defer store.Close()
	// The store's certificate comes last in a bundle that is too large for one variable.
	other := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: make([]byte, 1000)})
	bundle := slices.Concat(slices.Repeat(other, 200), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: store.Certificate().Raw}))
	useStore(t, store.URL, "AWS_CA_BUNDLE="+writeFile(t, string(bundle)))
	becomeHost(t)
	for _, setting := range os.Environ() {
		if len(setting) >= 128<<10 || strings.HasPrefix(setting, "DSORT_") && strings.Contains(setting, "PRIVATE") {
			t.Errorf("%.20s is too large, or has a key", setting)
		}
	}
	deleteAfterConnecting(t, store)
}
