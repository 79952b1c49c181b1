package s3

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"

	"github.com/dsort/dsort/internal/data/objects"
)

var errNoLoan = errors.New("the launcher lends none")

// lender lends only what the environment names. The user may not even know of a default profile or of the launcher's
// own role, and has not chosen to share those.
func lender(connect func() (*server, error)) objects.Lender {
	return func(ctx context.Context) (objects.Loan, error) {
		if os.Getenv(objects.TokenVariable) == "" && os.Getenv("AWS_PROFILE") == "" {
			return objects.NoLoan(ctx)
		}
		s, err := connect()
		if err != nil {
			return objects.Loan{}, err
		}
		if own, _ := s.keys.held(); !isNamed(own) {
			return objects.NoLoan(ctx)
		}
		return s.lend(ctx)
	}
}

// isNamed reports whether credentials are those that the environment names. The SDK goes on to the default profile, or
// to the machine's own role, if a token has no keys or a profile has none.
func isNamed(c aws.Credentials) bool {
	switch c.Source {
	case fromVariables:
		return true
	case ec2rolecreds.ProviderName, endpointcreds.ProviderName:
		return false
	case stscreds.WebIdentityProviderName:
		if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
			return false
		}
	}
	return os.Getenv("AWS_PROFILE") != ""
}

func (s *server) lend(ctx context.Context) (objects.Loan, error) {
	own, err := s.keys.latest(ctx)
	if err != nil {
		return objects.Loan{}, err
	}
	if own.SessionToken == "" {
		return objects.Loan{}, fmt.Errorf("a profile's keys are sent only if they are temporary; "+
			"to send these, put them in %s and %s", objects.KeyVariable, objects.SecretVariable)
	}
	options := s.sdk.Options()
	loan := objects.Loan{
		Key: own.AccessKeyID, Secret: own.SecretAccessKey, Token: own.SessionToken, IsFinal: isFinal(own),
		Endpoint: aws.ToString(options.BaseEndpoint),
	}
	if options.Region != defaultRegion {
		loan.Region = options.Region
	}
	if own.CanExpire {
		loan.Left = max(time.Until(own.Expires), time.Nanosecond)
	}
	return loan, nil
}

// borrow asks the launcher for a loan.
func borrow(ctx context.Context) (objects.Loan, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	loan, err := objects.Borrow(ctx)
	switch {
	case err != nil:
		return loan, fmt.Errorf("on the launcher: %w", err)
	case loan.Token == "":
		return loan, errNoLoan
	}
	return loan, nil
}

func credentialsOf(loan objects.Loan) aws.Credentials {
	lent := aws.Credentials{
		AccessKeyID: loan.Key, SecretAccessKey: loan.Secret, SessionToken: loan.Token,
		CanExpire: loan.Left > 0, Expires: time.Now().Add(loan.Left),
	}
	if loan.IsFinal {
		lent.Source = fromVariables
	}
	return lent
}
