package s3

import (
	"errors"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
)

var errCutShort = errors.New("the store cuts its listing short, and does not say how it goes on")

// isDirectoryBucket reports whether a name is that of an S3 Express bucket, or of its access point.
func isDirectoryBucket(bucket string) bool {
	return strings.HasSuffix(bucket, "--x-s3") || strings.HasSuffix(bucket, "--xa-s3")
}

// listable returns the longest start of a prefix that its bucket can list. A directory bucket lists only directories.
func listable(prefix location.Object) location.Object {
	if isDirectoryBucket(prefix.Bucket) {
		prefix.Key, _ = path.Split(prefix.Key)
	}
	return prefix
}

func (r *request) List(prefix location.Object, token string) ([]objects.Info, string, error) {
	if listable(prefix) != prefix {
		all, err := r.listInParent(prefix)
		return all, "", err
	}
	page, err := r.listPage(prefix, "", token)
	return page.objects, page.next, err
}

// listInParent lists one level of a prefix's directory, and then only the directories there that match. All else in
// that directory, which may be the whole bucket, stays unread.
func (r *request) listInParent(prefix location.Object) (all []objects.Info, _ error) {
	for token, more := "", true; more; more = token != "" {
		page, err := r.newRequest(r.store).listPage(listable(prefix), "/", token)
		if err != nil {
			return nil, err
		}
		collect := func(info objects.Info) error {
			if strings.HasPrefix(info.Key, prefix.Key) {
				all = append(all, info)
			}
			return nil
		}
		for _, info := range page.objects {
			_ = collect(info) // it cannot fail
		}
		for _, dir := range page.dirs {
			if !strings.HasPrefix(dir, prefix.Key) {
				continue
			}
			if err := r.store.Each(prefix.WithKey(dir), collect); err != nil {
				return nil, err
			}
		}
		token = page.next
	}
	return all, nil
}

type objectPage struct {
	objects []objects.Info
	dirs    []string
	next    string
}

func (r *request) listPage(prefix location.Object, delimiter, token string) (page objectPage, _ error) {
	out, err := r.sdk.ListObjectsV2(r.store.Context, &sdk.ListObjectsV2Input{
		Bucket: &prefix.Bucket, Prefix: &prefix.Key, Delimiter: unlessEmpty(delimiter),
		ContinuationToken: unlessEmpty(token),
	}, r.use)
	if err != nil {
		return page, explain(err)
	}
	for _, o := range out.Contents {
		info := objects.Info{Key: aws.ToString(o.Key), ETag: bare(o.ETag), Size: aws.ToInt64(o.Size)}
		// Callers remove what is listed, so the store's word that it has the prefix is not enough.
		if strings.HasPrefix(info.Key, prefix.Key) {
			page.objects = append(page.objects, info)
		}
	}
	for _, dir := range out.CommonPrefixes {
		page.dirs = append(page.dirs, aws.ToString(dir.Prefix))
	}
	if aws.ToBool(out.IsTruncated) {
		if page.next = aws.ToString(out.NextContinuationToken); page.next == "" || page.next == token {
			return objectPage{}, errCutShort
		}
	}
	return page, nil
}

func (r *request) Uploads(prefix location.Object, from objects.Marker) ([]objects.UploadID, objects.Marker, error) {
	out, err := r.sdk.ListMultipartUploads(r.store.Context, &sdk.ListMultipartUploadsInput{
		Bucket: &prefix.Bucket, Prefix: new(listable(prefix).Key),
		KeyMarker: unlessEmpty(from.Key), UploadIdMarker: unlessEmpty(from.ID),
	}, r.use)
	if err != nil {
		return nil, objects.Marker{}, explain(err)
	}
	var page []objects.UploadID
	for _, u := range out.Uploads {
		// Some stores list more than they were asked for.
		if key := aws.ToString(u.Key); strings.HasPrefix(key, prefix.Key) {
			page = append(page, objects.UploadID{Object: prefix.WithKey(key), ID: aws.ToString(u.UploadId)})
		}
	}
	next, err := nextMarker(from, out.IsTruncated, out.NextKeyMarker, out.NextUploadIdMarker)
	return page, next, err
}

func (r *request) Versions(prefix location.Object, from objects.Marker) ([]objects.Info, objects.Marker, error) {
	if isDirectoryBucket(prefix.Bucket) {
		return nil, objects.Marker{}, errors.ErrUnsupported
	}
	out, err := r.sdk.ListObjectVersions(r.store.Context, &sdk.ListObjectVersionsInput{
		Bucket: &prefix.Bucket, Prefix: &prefix.Key,
		KeyMarker: unlessEmpty(from.Key), VersionIdMarker: unlessEmpty(from.ID),
	}, r.use)
	if err != nil {
		return nil, objects.Marker{}, explain(err)
	}
	var page []objects.Info
	add := func(key, version *string) {
		// These will be deleted for good, so the store's word that they have the prefix is not enough.
		if strings.HasPrefix(aws.ToString(key), prefix.Key) {
			page = append(page, objects.Info{Key: aws.ToString(key), Version: versionOf(version)})
		}
	}
	for _, version := range out.Versions {
		add(version.Key, version.VersionId)
	}
	for _, marker := range out.DeleteMarkers {
		add(marker.Key, marker.VersionId)
	}
	next, err := nextMarker(from, out.IsTruncated, out.NextKeyMarker, out.NextVersionIdMarker)
	return page, next, err
}

// nextMarker returns the store's own marker. That of a directory bucket is no key, and has no id.
func nextMarker(from objects.Marker, truncated *bool, key, id *string) (objects.Marker, error) {
	if !aws.ToBool(truncated) {
		return objects.Marker{}, nil
	}
	next := objects.Marker{Key: aws.ToString(key), ID: aws.ToString(id)}
	if next == from || next == (objects.Marker{}) {
		return objects.Marker{}, errCutShort
	}
	return next, nil
}
