package s3

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"
)

// sessions gets one request the keys of a directory bucket's session. The SDK keeps only the text of a failure to get
// them, so an expired token or a busy store would end the request at once. This type puts the failure itself back.
type sessions struct {
	sdk.ExpressCredentialsProvider
	request *request
	failure error
}

func (r *request) watchSessions(o *sdk.Options) {
	s := &sessions{ExpressCredentialsProvider: o.ExpressCredentials, request: r}
	o.ExpressCredentials = s
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		restore := middleware.FinalizeMiddlewareFunc("RestoreSessionFailure", s.restoreFailure)
		return stack.Finalize.Insert(restore, "GetIdentity", middleware.Before)
	})
}

func (s *sessions) Retrieve(ctx context.Context, bucket string) (keys aws.Credentials, _ error) {
	// If this fails, the attempt never reaches Do, which would say what credentials it had.
	own, _ := s.request.keys.held()
	s.request.token = own.SessionToken
	s.request.inSession = false
	keys, s.failure = s.ExpressCredentialsProvider.Retrieve(ctx, bucket)
	return keys, s.failure
}

func (s *sessions) restoreFailure(
	ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler,
) (middleware.FinalizeOutput, middleware.Metadata, error) {
	s.failure = nil
	out, metadata, err := next.HandleFinalize(ctx, in)
	if s.failure != nil { // err has only its text
		err = s.failure
	}
	return out, metadata, err
}
