package s3

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/dsort/dsort/internal/data/objects"
)

// passing are the codes that another try may mend, whatever status they come with.
var passing = []string{
	"InternalError", "SlowDown", "RequestTimeout", "BadDigest", "IncompleteBody", "ConditionalRequestConflict",
	"OperationAborted",
}

// advice says what to do about a code.
var advice = map[string]string{
	"InvalidAccessKeyId":           "check AWS_ACCESS_KEY_ID, or the profile",
	"SignatureDoesNotMatch":        "check AWS_SECRET_ACCESS_KEY, or the profile",
	"ExpiredToken":                 "renew the credentials",
	"AccessDenied":                 "these credentials need the right to do that",
	"NoSuchBucket":                 "check the bucket's name",
	"PermanentRedirect":            "check AWS_REGION",
	"AuthorizationHeaderMalformed": "check AWS_REGION",
	"RequestTimeTooSkewed":         "set this host's clock",
}

// storeError is a store's answer in one line. It has nothing of the request, which holds credentials.
type storeError struct {
	text string
	kind error
}

func (e *storeError) Error() string { return e.text }
func (e *storeError) Unwrap() error { return e.kind }

// explain turns the SDK's error into one of objects.Client.
func explain(err error) error {
	response, _ := errors.AsType[*smithyhttp.ResponseError](err)
	said, hasCode := errors.AsType[smithy.APIError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case err == nil:
		return nil
	case untrusted:
		return fmt.Errorf("%w; name the store's authority in AWS_CA_BUNDLE", innermost(err))
	case response == nil:
		return innermost(err) // it was never sent
	case !hasCode && response.HTTPStatusCode() < http.StatusMultipleChoices:
		return &objects.TransientError{Err: innermost(err)}
	}
	status, code, message := response.HTTPStatusCode(), "", ""
	if hasCode {
		code, message = said.ErrorCode(),
			strings.TrimSuffix(strings.Join(strings.Fields(said.ErrorMessage()), " "), ".")
	}
	e := &storeError{text: fmt.Sprintf("%d %s", status, cmp.Or(code, http.StatusText(status)))}
	if message != "" && message != "UnknownError" && !strings.EqualFold(message, http.StatusText(status)) {
		e.text += fmt.Sprintf(" (%.200s)", message)
	}
	region := response.Response.Header.Get("X-Amz-Bucket-Region")
	switch {
	case slices.Contains(passing, code) || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return &objects.TransientError{Err: e, Answered: true}
	case region != "" && (status == http.StatusMovedPermanently || status == http.StatusBadRequest):
		e.text += "; the bucket is in another region: set AWS_REGION=" + region
		return e
	case status == http.StatusPreconditionFailed || status == http.StatusRequestedRangeNotSatisfiable:
		e.kind = objects.ErrCondition
	case status == http.StatusNotFound && code != "NoSuchBucket":
		e.kind = fs.ErrNotExist
	case code == "AccessDenied" || code == "Forbidden":
		e.kind = fs.ErrPermission
	}
	if advice[code] != "" {
		e.text += "; " + advice[code]
	}
	return e
}

// innermost drops the SDK's own words, and the URL, from around an error.
func innermost(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	if failed, ok := errors.AsType[*smithy.OperationError](err); ok {
		return failed.Err
	}
	return err
}
