package s3

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
)

// tagName is the user metadata that holds an objects.Tag.
const tagName = "dsort-tag"

func (r *request) Head(o location.Object) (objects.Info, error) {
	out, err := r.sdk.HeadObject(r.store.Context, &sdk.HeadObjectInput{Bucket: &o.Bucket, Key: &o.Key}, r.use)
	if err != nil {
		return objects.Info{}, explain(err)
	}
	tag, _ := strconv.ParseInt(out.Metadata[tagName], 16, 64) // another program's object has none
	return objects.Info{
		Key: o.Key, ETag: bare(out.ETag), Size: aws.ToInt64(out.ContentLength), Tag: objects.Tag(tag),
		Version: versionOf(out.VersionId),
	}, nil
}

func (r *request) Get(o location.Object, etag string, offset, length int64) (io.ReadCloser, error) {
	span := fmt.Sprintf("%d-%d", offset, offset+length-1)
	out, err := r.sdk.GetObject(r.store.Context,
		&sdk.GetObjectInput{Bucket: &o.Bucket, Key: &o.Key, Range: new("bytes=" + span),
			IfMatch: new(`"` + etag + `"`)}, r.use)
	// A store or a proxy may ignore either header.
	switch {
	case err != nil:
		return nil, explain(err)
	case out.ETag != nil && bare(out.ETag) != etag:
		err = objects.ErrCondition
	case !strings.HasPrefix(aws.ToString(out.ContentRange), "bytes "+span+"/") &&
		(offset > 0 || out.ContentRange != nil):
		err = fmt.Errorf("the store was asked for bytes %s, and sent %q", span, aws.ToString(out.ContentRange))
	default:
		return out.Body, nil
	}
	return nil, errors.Join(err, out.Body.Close())
}

func (r *request) Put(o location.Object, tag objects.Tag, body objects.Body, exclusive bool) error {
	_, err := r.sdk.PutObject(r.store.Context, &sdk.PutObjectInput{
		Bucket: &o.Bucket, Key: &o.Key, Metadata: metadata(tag), IfNoneMatch: anyIf(exclusive),
		Body: bytes.NewReader(body.Data), ChecksumCRC32C: checksum(body.CRC32C),
	}, r.use, unsignedBody)
	return explain(err)
}

func (r *request) Delete(o location.Object, version objects.VersionID) error {
	_, err := r.sdk.DeleteObject(r.store.Context,
		&sdk.DeleteObjectInput{Bucket: &o.Bucket, Key: &o.Key, VersionId: unlessEmpty(string(version))}, r.use)
	return explain(err)
}

func (r *request) DeleteBatch(bucket string, batch []objects.Info) (left []objects.Info, _ error) {
	named := &types.Delete{Quiet: new(true)}
	for _, o := range batch {
		named.Objects = append(named.Objects,
			types.ObjectIdentifier{Key: &o.Key, VersionId: unlessEmpty(string(o.Version))})
	}
	r.slow = true
	// Stores that predate the SDK's checksums demand Content-MD5 here.
	out, err := r.sdk.DeleteObjects(r.store.Context, &sdk.DeleteObjectsInput{Bucket: &bucket, Delete: named},
		r.use, sdk.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware))
	if err != nil {
		return nil, explain(err)
	}
	failed := map[string]bool{} // by the key alone, since not every store names the version of a failure
	for _, failure := range out.Errors {
		failed[aws.ToString(failure.Key)] = true
	}
	return slices.DeleteFunc(slices.Clone(batch), func(o objects.Info) bool { return !failed[o.Key] }), nil
}

func (r *request) Begin(o location.Object, tag objects.Tag, source objects.PartSource) (objects.UploadID, error) {
	input := &sdk.CreateMultipartUploadInput{Bucket: &o.Bucket, Key: &o.Key, Metadata: metadata(tag)}
	if source == objects.Sent {
		input.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32c
	}
	out, err := r.sdk.CreateMultipartUpload(r.store.Context, input, r.use)
	if err != nil {
		return objects.UploadID{}, explain(err)
	}
	return objects.UploadID{Object: o, ID: aws.ToString(out.UploadId)}, nil
}

func (r *request) PutPart(id objects.UploadID, number int, body objects.Body) (string, error) {
	out, err := r.sdk.UploadPart(r.store.Context, &sdk.UploadPartInput{
		Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID, PartNumber: new(int32(number)),
		Body: bytes.NewReader(body.Data), ChecksumCRC32C: checksum(body.CRC32C),
	}, r.use, unsignedBody)
	if err != nil {
		return "", explain(err)
	}
	return aws.ToString(out.ETag), nil
}

func (r *request) CopyPart(id objects.UploadID, number int, from objects.Info, offset, length int64) (string, error) {
	input := &sdk.UploadPartCopyInput{
		Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID, PartNumber: new(int32(number)),
		// SeaweedFS fails a condition on the ETag of a multipart object, so the copy has none.
		CopySource: new(httpbinding.EscapePath(id.Bucket+"/"+from.Key, false)),
	}
	if length < from.Size { // S3 takes a range only of an object of more than 5 MB
		input.CopySourceRange = new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	r.slow = true
	out, err := r.sdk.UploadPartCopy(r.store.Context, input, r.use)
	if err != nil {
		return "", explain(err)
	}
	if out.CopyPartResult == nil {
		return "", errors.New("the store's answer has no copied part")
	}
	return aws.ToString(out.CopyPartResult.ETag), nil
}

func (r *request) Complete(id objects.UploadID, parts []objects.Part, exclusive bool) error {
	whole := &types.CompletedMultipartUpload{}
	for _, p := range parts {
		part := types.CompletedPart{PartNumber: new(int32(p.Number)), ETag: &p.ETag}
		if p.CRC32C != nil {
			part.ChecksumCRC32C = checksum(*p.CRC32C)
		}
		whole.Parts = append(whole.Parts, part)
	}
	r.completes = true
	r.slow = true // a store may take minutes to join the parts
	_, err := r.sdk.CompleteMultipartUpload(r.store.Context, &sdk.CompleteMultipartUploadInput{
		Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID, MultipartUpload: whole, IfNoneMatch: anyIf(exclusive),
	}, r.use)
	return explain(err)
}

func (r *request) Abort(id objects.UploadID) error {
	_, err := r.sdk.AbortMultipartUpload(r.store.Context,
		&sdk.AbortMultipartUploadInput{Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID}, r.use)
	return explain(err)
}

// versionOf drops "null", which is the version of an object that was written while its bucket was not versioned.
func versionOf(id *string) objects.VersionID {
	if aws.ToString(id) == "null" {
		return ""
	}
	return objects.VersionID(aws.ToString(id))
}

// bare drops an ETag's quotation marks, which not every store gives in every answer.
func bare(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func anyIf(exclusive bool) *string {
	if exclusive {
		return new("*")
	}
	return nil
}

func metadata(tag objects.Tag) map[string]string {
	return map[string]string{tagName: strconv.FormatInt(int64(tag), 16)}
}

func checksum(crc uint32) *string {
	return new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, crc)))
}
