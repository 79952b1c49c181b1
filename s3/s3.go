// Package s3 lets a program take s3://BUCKET/PREFIX wherever dsort's packages take an input or an output:
//
//	import _ "github.com/dsort/dsort/s3"
//
// No other package links the AWS SDK. Credentials, the region and the endpoint come from the usual AWS_* variables,
// files and roles, which are read when the first such path is used.
package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/crypto/x509roots/fallback/bundle"

	"github.com/dsort/dsort/internal/data/objects"
)

const (
	// defaultRegion is what stores without regions expect.
	defaultRegion = "us-east-1"
	// idleConnections is as many as a worker uses at once.
	idleConnections = 2048
)

func init() {
	connectOnce := sync.OnceValues(func() (*server, error) { return connect(tune) })
	objects.UseClient(func(store objects.Store) (objects.Client, error) {
		s, err := connectOnce()
		if err != nil {
			return nil, err
		}
		return s.newRequest(store), nil
	})
	objects.UseLender(lender(connectOnce))
}

func connect(tune func(*http.Transport)) (*server, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(tune)
	load := func(ctx context.Context) (aws.Config, error) {
		// A role's issuer needs the region too, so it cannot be set afterwards.
		return config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}), config.WithHTTPClient(client),
			config.WithDefaultRegion(defaultRegion))
	}
	settings, err := load(context.Background())
	if err != nil {
		return nil, fmt.Errorf("the AWS settings are wrong: %w", err)
	}
	keys, err := newKeyring(func(ctx context.Context) (aws.Credentials, error) {
		fresh, err := load(ctx)
		if err != nil {
			return aws.Credentials{}, err
		}
		return fresh.Credentials.Retrieve(ctx)
	})
	if err != nil {
		return nil, err
	}
	return newServer(settings, keys), nil
}

func newServer(settings aws.Config, keys *keyring) *server {
	settings.Credentials = keys
	return &server{keys: keys, sdk: sdk.NewFromConfig(settings, func(o *sdk.Options) {
		// A launcher's profile may name the store, and no variable has then told this host of it.
		o.Region = cmp.Or(keys.firstLoan.Region, o.Region)
		o.BaseEndpoint = cmp.Or(unlessEmpty(keys.firstLoan.Endpoint), o.BaseEndpoint)
		// A private server seldom has a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// Package objects gives each upload a CRC-32C, which costs a small part of what the SDK's own sums would.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1 // asking first would cost each part a round trip
	})}
}

func unsignedBody(o *sdk.Options) {
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		return v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware(stack)
	})
}

func tune(t *http.Transport) {
	t.MaxIdleConns = idleConnections
	t.MaxIdleConnsPerHost = idleConnections
	// HTTP/2 would put all requests on one connection, which no store serves at a link's rate.
	t.ForceAttemptHTTP2 = false
	t.Protocols = &http.Protocols{}
	t.Protocols.SetHTTP1(true)
	t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots()}
	t.DialContext = newSpreader(t.DialContext).DialContext
}

// roots returns the certificate authorities of the system and of the launcher, or nil for the system's alone.
func roots() *x509.CertPool {
	forwarded := objects.ForwardedAuthorities()
	pool, err := x509.SystemCertPool()
	if err != nil || pool.Equal(x509.NewCertPool()) { // a pod's small image has none
		pool = mozillaRoots()
	} else if len(forwarded) == 0 {
		return nil
	}
	pool.AppendCertsFromPEM(forwarded)
	return pool
}

func mozillaRoots() *x509.CertPool {
	pool := x509.NewCertPool()
	for root := range bundle.Roots() {
		if certificate, err := x509.ParseCertificate(root.Certificate); err == nil {
			pool.AddCertWithConstraint(certificate, root.Constraint)
		}
	}
	return pool
}
