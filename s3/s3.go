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
	connectOnce := sync.OnceValues(connect)
	objects.UseClient(func(store objects.Store) (objects.Client, error) {
		s, err := connectOnce()
		if err != nil {
			return nil, err
		}
		return s.newRequest(store), nil
	})
}

func connect() (*server, error) {
	ctx := context.Background()
	settings, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(tune)))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings are wrong: %w", err)
	}
	if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("no credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"or AWS_PROFILE (%w)", innermost(err))
	}
	settings.Region = cmp.Or(settings.Region, defaultRegion)
	return &server{sdk: sdk.NewFromConfig(settings, func(o *sdk.Options) {
		// A private server seldom has a host name for each bucket.
		o.UsePathStyle = o.BaseEndpoint != nil
		// Package objects gives each upload a CRC-32C, which costs a small part of what the SDK's own sums would.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1 // asking first would cost each part a round trip
	})}, nil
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
	t.TLSClientConfig = &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: rootsIfNone()}
}

// rootsIfNone returns Mozilla's certificate authorities on a system that has none, as a pod's small image does not.
func rootsIfNone() *x509.CertPool {
	roots := x509.NewCertPool()
	if system, err := x509.SystemCertPool(); err == nil && !system.Equal(roots) {
		return nil
	}
	for root := range bundle.Roots() {
		if certificate, err := x509.ParseCertificate(root.Certificate); err == nil {
			roots.AddCertWithConstraint(certificate, root.Constraint)
		}
	}
	return roots
}
