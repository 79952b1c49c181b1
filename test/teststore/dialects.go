package teststore

import (
	"encoding/hex"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Dialect makes the stand-in differ from S3 as another store does.
type Dialect int

const (
	S3 Dialect = iota
	// MinIO lists uploads only by their whole key.
	MinIO
	// OldCeph ignores the condition of a completion.
	OldCeph
	// Google refuses that condition, a signature that covers Accept-Encoding, the parameter x-id, and
	// deletions in batches.
	Google
	// Express is for the bucket Directory. It lists only directories, in no order, and pages uploads by a marker that
	// is no key.
	Express
)

// Directory is another name of Bucket, which the SDK takes for that of an S3 Express bucket.
const Directory = "bucket--use1-az4--x-s3"

// refuses answers a request that the dialect does not take.
func (d Dialect) refuses(w http.ResponseWriter, r *http.Request) bool {
	query := r.URL.Query()
	prefix := query.Get("prefix")
	switch {
	case d == Google && strings.Contains(r.Header.Get("Authorization"), "accept-encoding"):
		Refuse(w, http.StatusForbidden, "SignatureDoesNotMatch")
	case d == Google && (query.Has("delete") || query.Has("x-id") ||
		query.Has("uploadId") && r.Header.Get("If-None-Match") != ""):
		Refuse(w, http.StatusBadRequest, "NotImplemented")
	case d == Express && (prefix != "" && !strings.HasSuffix(prefix, "/") || query.Has("upload-id-marker")):
		Refuse(w, http.StatusBadRequest, "InvalidRequest")
	default:
		return false
	}
	return true
}

func (d Dialect) ignoresCondition(completes bool) bool {
	return d == Google || d == OldCeph && completes
}

// grantSession gives the SDK the keys that it asks a directory bucket for.
func grantSession(w http.ResponseWriter) {
	fmt.Fprintf(w, "<CreateSessionResult><Credentials><AccessKeyId>%s</AccessKeyId>"+
		"<SecretAccessKey>%s</SecretAccessKey><SessionToken>session</SessionToken><Expiration>%s</Expiration>"+
		"</Credentials></CreateSessionResult>", Key, Secret, time.Now().Add(5*time.Minute).UTC().Format(time.RFC3339))
}

// listUploads has short pages, so that few uploads need several.
func (s *Server) listUploads(query url.Values) (a answer) {
	const uploadsPerPage = 2
	prefix, after := query.Get("prefix"), query.Get("upload-id-marker")
	if s.dialect == Express {
		id, _ := hex.DecodeString(query.Get("key-marker")) // a key, in place of the marker, starts the listing anew
		after = string(id)
	}
	for _, id := range slices.Sorted(maps.Keys(s.uploads)) {
		key := s.uploads[id].key
		switch {
		case id <= after || !strings.HasPrefix(key, prefix) || s.dialect == MinIO && key != prefix:
		case len(a.Upload) < uploadsPerPage:
			a.Upload = append(a.Upload, entry{Key: key, UploadID: id})
		default:
			a.IsTruncated = true
		}
	}
	if !a.IsTruncated {
		return a
	}
	last := a.Upload[uploadsPerPage-1]
	if s.dialect == Express {
		a.NextKeyMarker = hex.EncodeToString([]byte(last.UploadID))
	} else {
		a.NextKeyMarker = last.Key
		a.NextUploadIDMarker = last.UploadID
	}
	return a
}
