package s3

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
)

// tagName is the user metadata that holds an objects.Tag.
const tagName = "dsort-tag"

// client is the objects.Client.
type client struct{ sdk *sdk.Client }

func (c *client) List(ctx context.Context, prefix location.Object, token string) ([]objects.Info, string, error) {
	out, err := c.sdk.ListObjectsV2(ctx,
		&sdk.ListObjectsV2Input{Bucket: &prefix.Bucket, Prefix: &prefix.Key, ContinuationToken: unlessEmpty(token)})
	if err != nil {
		return nil, "", explain(err)
	}
	page := make([]objects.Info, len(out.Contents))
	for i, o := range out.Contents {
		page[i] = objects.Info{Key: aws.ToString(o.Key), ETag: bare(o.ETag), Size: aws.ToInt64(o.Size)}
	}
	if !aws.ToBool(out.IsTruncated) {
		return page, "", nil
	}
	if next := aws.ToString(out.NextContinuationToken); next != "" && next != token {
		return page, next, nil
	}
	return nil, "", errors.New("the store cuts its listing short, and does not say how it goes on")
}

func (c *client) Head(ctx context.Context, o location.Object) (objects.Info, error) {
	out, err := c.sdk.HeadObject(ctx, &sdk.HeadObjectInput{Bucket: &o.Bucket, Key: &o.Key})
	if err != nil {
		return objects.Info{}, explain(err)
	}
	tag, _ := strconv.ParseInt(out.Metadata[tagName], 16, 64) // another program's object has none
	size := aws.ToInt64(out.ContentLength)
	return objects.Info{Key: o.Key, ETag: bare(out.ETag), Size: size, Tag: objects.Tag(tag)}, nil
}

func (c *client) Get(ctx context.Context, o location.Object, etag string, offset, length int64) (io.ReadCloser, error) {
	span := fmt.Sprintf("%d-%d", offset, offset+length-1)
	out, err := c.sdk.GetObject(ctx,
		&sdk.GetObjectInput{Bucket: &o.Bucket, Key: &o.Key, Range: new("bytes=" + span),
			IfMatch: new(`"` + etag + `"`)})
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

func (c *client) Put(ctx context.Context, o location.Object, tag objects.Tag, body objects.Body, exclusive bool) error {
	_, err := c.sdk.PutObject(ctx, &sdk.PutObjectInput{
		Bucket: &o.Bucket, Key: &o.Key, Metadata: metadata(tag), IfNoneMatch: anyIf(exclusive),
		Body: body.Reader, ContentLength: &body.Size, ChecksumCRC32C: checksum(body.CRC32C),
	}, unsignedBody)
	return explain(err)
}

func (c *client) Delete(ctx context.Context, o location.Object) error {
	_, err := c.sdk.DeleteObject(ctx, &sdk.DeleteObjectInput{Bucket: &o.Bucket, Key: &o.Key})
	return explain(err)
}

func (c *client) Begin(
	ctx context.Context, o location.Object, tag objects.Tag, source objects.PartSource,
) (objects.UploadID, error) {
	request := &sdk.CreateMultipartUploadInput{Bucket: &o.Bucket, Key: &o.Key, Metadata: metadata(tag)}
	if source == objects.Sent {
		request.ChecksumAlgorithm = types.ChecksumAlgorithmCrc32c
	}
	out, err := c.sdk.CreateMultipartUpload(ctx, request)
	if err != nil {
		return objects.UploadID{}, explain(err)
	}
	return objects.UploadID{Object: o, ID: aws.ToString(out.UploadId)}, nil
}

func (c *client) PutPart(ctx context.Context, id objects.UploadID, number int, body objects.Body) (string, error) {
	out, err := c.sdk.UploadPart(ctx, &sdk.UploadPartInput{
		Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID, PartNumber: new(int32(number)),
		Body: body.Reader, ContentLength: &body.Size, ChecksumCRC32C: checksum(body.CRC32C),
	}, unsignedBody)
	if err != nil {
		return "", explain(err)
	}
	return aws.ToString(out.ETag), nil
}

func (c *client) CopyPart(
	ctx context.Context, id objects.UploadID, number int, from objects.Info, offset, length int64,
) (string, error) {
	request := &sdk.UploadPartCopyInput{
		Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID, PartNumber: new(int32(number)),
		// SeaweedFS fails a condition on the ETag of a multipart object, so the copy has none.
		CopySource: new(httpbinding.EscapePath(id.Bucket+"/"+from.Key, false)),
	}
	if length < from.Size { // S3 takes a range only of an object of more than 5 MB
		request.CopySourceRange = new(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	out, err := c.sdk.UploadPartCopy(ctx, request)
	if err != nil {
		return "", explain(err)
	}
	if out.CopyPartResult == nil {
		return "", errors.New("the store's answer has no copied part")
	}
	return aws.ToString(out.CopyPartResult.ETag), nil
}

func (c *client) Complete(ctx context.Context, id objects.UploadID, parts []objects.Part, exclusive bool) error {
	whole := &types.CompletedMultipartUpload{}
	for _, p := range parts {
		part := types.CompletedPart{PartNumber: new(int32(p.Number)), ETag: &p.ETag}
		if p.CRC32C != nil {
			part.ChecksumCRC32C = checksum(*p.CRC32C)
		}
		whole.Parts = append(whole.Parts, part)
	}
	_, err := c.sdk.CompleteMultipartUpload(ctx, &sdk.CompleteMultipartUploadInput{
		Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID, MultipartUpload: whole, IfNoneMatch: anyIf(exclusive),
	})
	return explain(err)
}

func (c *client) Abort(ctx context.Context, id objects.UploadID) error {
	_, err := c.sdk.AbortMultipartUpload(ctx,
		&sdk.AbortMultipartUploadInput{Bucket: &id.Bucket, Key: &id.Key, UploadId: &id.ID})
	return explain(err)
}

func (c *client) Uploads(
	ctx context.Context, prefix location.Object, after objects.UploadID,
) (page []objects.UploadID, more bool, _ error) {
	out, err := c.sdk.ListMultipartUploads(ctx, &sdk.ListMultipartUploadsInput{
		Bucket: &prefix.Bucket, Prefix: &prefix.Key,
		KeyMarker: unlessEmpty(after.Key), UploadIdMarker: unlessEmpty(after.ID),
	})
	if err != nil {
		return nil, false, explain(err)
	}
	for _, u := range out.Uploads {
		// Some stores list more than they were asked for.
		if key := aws.ToString(u.Key); strings.HasPrefix(key, prefix.Key) {
			o := location.Object{Bucket: prefix.Bucket, Key: key}
			page = append(page, objects.UploadID{Object: o, ID: aws.ToString(u.UploadId)})
		}
	}
	return page, aws.ToBool(out.IsTruncated), nil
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
