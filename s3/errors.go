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

// errTransient is wrapped by a failure that another attempt may not meet.
var errTransient = errors.New("the failure may pass")

// transientCodes are worth another attempt, whatever status they come with.
var transientCodes = []string{
	"InternalError", "SlowDown", "RequestTimeout", "BadDigest", "IncompleteBody", "OperationAborted",
}

// advice says what to do about a code.
var advice = map[string]string{
	"InvalidAccessKeyId":           "check AWS_ACCESS_KEY_ID, or the profile",
	"SignatureDoesNotMatch":        "check AWS_SECRET_ACCESS_KEY, or the profile",
	"ExpiredToken":                 "renew the credentials; dsort does that itself for a profile or a role",
	"AccessDenied":                 "these credentials need the right to do that",
	"NoSuchBucket":                 "check the bucket's name",
	"PermanentRedirect":            "check AWS_REGION",
	"AuthorizationHeaderMalformed": "check AWS_REGION",
	"ConditionalRequestConflict":   "something else has written or removed the key, so write the object again",
	"RequestTimeTooSkewed":         "set this host's clock",
}

// refusal is what an answer says of the request's credentials.
type refusal int

const (
	notRefused refusal = iota
	denied
	// doubted credentials may have expired, or may lack a right.
	doubted
	expired
)

// refusals has the codes that refuse credentials. The answer to a HEAD has no body, so the SDK takes its code from its
// status, which S3 makes 400 for a token that has expired, and MinIO 403. MinIO also forgets the key of such a token.
var refusals = map[string]refusal{
	"ExpiredToken": expired, "TokenRefreshRequired": expired, "InvalidToken": expired, "InvalidTokenId": expired,
	"InvalidAccessKeyId": expired, "BadRequest": expired, "Forbidden": doubted, "AccessDenied": denied,
}

func refusalIn(err error) refusal { return refusals[codeOf(err)] }

// codeOf returns the store's code for an error, if there is one.
func codeOf(err error) string {
	said, hasCode := errors.AsType[smithy.APIError](err)
	if !hasCode {
		return ""
	}
	// MinIO tells in a header why it has refused a HEAD.
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && said.ErrorCode() == "Forbidden" {
		return cmp.Or(response.Response.Header.Get("X-Minio-Error-Code"), said.ErrorCode())
	}
	return said.ErrorCode()
}

// storeError is a store's answer in one line. It has nothing of the request, which holds credentials.
type storeError struct {
	text string
	kind error
}

func (e *storeError) Error() string { return e.text }
func (e *storeError) Unwrap() error { return e.kind }

// explain turns the SDK's error into the error that objects.Client promises.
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
		return innermost(err) // the request was never sent, or RetryDelay has explained its failure
	case !hasCode && response.HTTPStatusCode() < http.StatusMultipleChoices:
		return &storeError{innermost(err).Error(), errTransient}
	}
	status := response.HTTPStatusCode()
	var code, message string
	if hasCode {
		code = codeOf(err)
		message = strings.TrimSuffix(strings.Join(strings.Fields(said.ErrorMessage()), " "), ".")
	}
	e := &storeError{text: fmt.Sprintf("%d %s", status, cmp.Or(code, http.StatusText(status)))}
	if message != "" && message != "UnknownError" && !strings.EqualFold(message, http.StatusText(status)) {
		e.text += fmt.Sprintf(" (%.200s)", message)
	}
	region := response.Response.Header.Get("X-Amz-Bucket-Region")
	switch {
	case slices.Contains(transientCodes, code) || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout ||
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		e.kind = errTransient
	case code == "ConditionalRequestConflict":
		e.kind = objects.ErrConflict
	case code == "NotImplemented" || status == http.StatusNotImplemented || status == http.StatusMethodNotAllowed:
		e.kind = errors.ErrUnsupported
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
