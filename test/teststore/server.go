// Package teststore has a stand-in for an S3 server, and faults to put before that or before a real one.
package teststore

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/binary"
	"encoding/xml"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// These are the stand-in's only keys and buckets. Nothing can be written in the second bucket, and the third is in
// another region.
const (
	Key, Secret                 = "test-key", "test-secret-0123456789"
	Bucket, ReadOnly, Elsewhere = "bucket", "read-only", "elsewhere"

	pageSize, minPart = 1000, 5 << 20
)

// Environment returns the variables for a client of a server. With them it asks no other address for credentials.
func Environment(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ACCESS_KEY_ID=" + Key, "AWS_SECRET_ACCESS_KEY=" + Secret,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

type object struct {
	data []byte
	etag string
	tag  string
}

type upload struct {
	key, tag string
	parts    map[string][]byte
	spoilt   bool
}

// Server keeps objects in memory. It holds its clients to S3's limits, and to checksums. The zero value is empty.
type Server struct {
	mu      sync.Mutex
	objects map[string]object
	uploads map[string]*upload
	lastID  int
	dialect Dialect
	spoilt  string
}

// Speak sets the server's dialect.
func (s *Server) Speak(dialect Dialect) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialect = dialect
}

// Spoil makes the next upload to a key meet a conflict, each time that it is to be completed with a condition.
func (s *Server) Spoil(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spoilt = key
}

// Spoils reports whether that upload is still to come.
func (s *Server) Spoils() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.spoilt != ""
}

func etagOf(data []byte) string { return fmt.Sprintf(`"%x"`, md5.Sum(data)) }

// Put stores an object as another program would.
func (s *Server) Put(key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(key, data, "")
}

func (s *Server) put(key string, data []byte, tag string) {
	if s.objects == nil {
		s.objects = map[string]object{}
	}
	s.objects[key] = object{data, etagOf(data), tag}
}

func (s *Server) keys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.objects)),
		func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

// Objects returns the keys that start with a prefix, and their data end to end.
func (s *Server) Objects(prefix string) (keys []string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys = s.keys(prefix)
	for _, key := range keys {
		data = append(data, s.objects[key].data...)
	}
	return keys, data
}

// Uploads returns how many are unfinished.
func (s *Server) Uploads() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.uploads)
}

// Refuse answers with one of S3's errors.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

// answer has the fields of all answers.
type answer struct {
	XMLName               xml.Name `xml:"Result"`
	IsTruncated           bool
	NextContinuationToken string `xml:",omitempty"`
	ETag                  string `xml:",omitempty"`
	UploadID              string `xml:"UploadId,omitempty"`
	NextKeyMarker         string `xml:",omitempty"`
	NextUploadIDMarker    string `xml:"NextUploadIdMarker,omitempty"`
	Contents, Upload      []entry
	CommonPrefixes        []commonPrefix
}

type commonPrefix struct{ Prefix string }

type entry struct {
	Key, ETag string
	Size      int
	UploadID  string `xml:"UploadId,omitempty"`
}

func (a answer) write(w io.Writer) { _ = xml.NewEncoder(w).Encode(a) } // the client may have left

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	body, err := io.ReadAll(r.Body)
	sum := binary.BigEndian.AppendUint32(nil, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead
	s.mu.Lock()
	dialect := s.dialect
	s.mu.Unlock()
	switch {
	case err != nil:
		Refuse(w, http.StatusBadRequest, "IncompleteBody")
	case !strings.Contains(r.Header.Get("Authorization"), "Credential="+Key+"/"):
		Refuse(w, http.StatusForbidden, "InvalidAccessKeyId")
	case dialect.refuses(w, r):
	case r.URL.Query().Has("session"):
		grantSession(w)
	case bucket == Elsewhere:
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		Refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
	case bucket == ReadOnly && !reads:
		Refuse(w, http.StatusForbidden, "AccessDenied")
	case bucket != Bucket && bucket != ReadOnly && bucket != Directory:
		Refuse(w, http.StatusNotFound, "NoSuchBucket")
	case r.Method == http.MethodPut && r.Header.Get(CopySource) == "" &&
		r.Header.Get("X-Amz-Checksum-Crc32c") != base64.StdEncoding.EncodeToString(sum):
		Refuse(w, http.StatusBadRequest, "BadDigest")
	case reads && key != "":
		s.serveObject(w, r, key)
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.serveLocked(w, r, key, body)
	}
}

const tagHeader = "X-Amz-Meta-Dsort-Tag"

// CopySource is the header by which a request asks for a copy.
const CopySource = "X-Amz-Copy-Source"

func (s *Server) serveObject(w http.ResponseWriter, r *http.Request, key string) {
	s.mu.Lock()
	o, found := s.objects[key]
	s.mu.Unlock()
	if !found {
		Refuse(w, http.StatusNotFound, "NoSuchKey")
		return
	}
	w.Header().Set("Etag", o.etag)
	w.Header().Set(tagHeader, o.tag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(o.data))
}

func (s *Server) serveLocked(w http.ResponseWriter, r *http.Request, key string, body []byte) {
	query := r.URL.Query()
	id := query.Get("uploadId")
	_, taken := s.objects[key]
	switch {
	case query.Has("versions"):
		Refuse(w, http.StatusNotImplemented, "NotImplemented")
	case r.Method == http.MethodGet && query.Has("uploads"):
		s.listUploads(query).write(w)
	case r.Method == http.MethodGet:
		s.list(query).write(w)
	case query.Has("delete"):
		s.deleteBatch(w, r, body)
	case query.Has("uploads"):
		if s.uploads == nil {
			s.uploads = map[string]*upload{}
		}
		s.lastID++
		s.uploads[fmt.Sprint(s.lastID)] = &upload{key, r.Header.Get(tagHeader), map[string][]byte{}, key == s.spoilt}
		if key == s.spoilt {
			s.spoilt = ""
		}
		answer{UploadID: fmt.Sprint(s.lastID)}.write(w)
	case id != "" && s.uploads[id] == nil:
		Refuse(w, http.StatusNotFound, "NoSuchUpload")
	case r.Method == http.MethodDelete && id != "":
		delete(s.uploads, id)
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
	case r.Header.Get(CopySource) != "" && id != "":
		s.copyPart(w, r, s.uploads[id])
	case r.Method == http.MethodPut && id != "":
		s.uploads[id].parts[query.Get("partNumber")] = body
		w.Header().Set("Etag", etagOf(body))
	case id != "" && s.uploads[id].spoilt && r.Header.Get("If-None-Match") != "":
		Refuse(w, http.StatusConflict, "ConditionalRequestConflict")
	case taken && r.Header.Get("If-None-Match") == "*" && !s.dialect.ignoresCondition(id != ""):
		Refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
	case r.Method == http.MethodPut:
		s.put(key, body, r.Header.Get(tagHeader))
	default:
		s.complete(w, id, body)
	}
}

func (s *Server) copyPart(w http.ResponseWriter, r *http.Request, to *upload) {
	path, _ := url.QueryUnescape(r.Header.Get(CopySource)) // a path that is garbled names no object
	_, key, _ := strings.Cut(path, "/")
	from, found := s.objects[key]
	first, last := 0, len(from.data)-1
	_, _ = fmt.Sscanf(r.Header.Get(CopySource+"-Range"), "bytes=%d-%d", &first, &last) // the range is optional
	if !found {
		Refuse(w, http.StatusNotFound, "NoSuchKey")
		return
	}
	part := from.data[first : last+1]
	to.parts[r.URL.Query().Get("partNumber")] = part
	answer{ETag: etagOf(part)}.write(w)
}

func (s *Server) deleteBatch(w http.ResponseWriter, r *http.Request, body []byte) {
	var request struct{ Object []struct{ Key string } }
	sum := md5.Sum(body)
	if xml.Unmarshal(body, &request) != nil || len(request.Object) > pageSize ||
		r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(sum[:]) {
		Refuse(w, http.StatusBadRequest, "MalformedXML")
		return
	}
	for _, o := range request.Object {
		delete(s.objects, o.Key)
	}
	answer{}.write(w)
}

func (s *Server) list(query url.Values) (a answer) {
	prefix, after := query.Get("prefix"), query.Get("continuation-token")
	for _, key := range s.keys(prefix) {
		name, _, isNested := strings.Cut(key[len(prefix):], "/")
		switch o, dir := s.objects[key], (commonPrefix{prefix + name + "/"}); {
		case key <= after:
		case len(a.Contents) == pageSize:
			a.IsTruncated = true
			a.NextContinuationToken = a.Contents[pageSize-1].Key
		case !isNested || !query.Has("delimiter"):
			a.Contents = append(a.Contents, entry{Key: key, ETag: o.etag, Size: len(o.data)})
		case !slices.Contains(a.CommonPrefixes, dir):
			a.CommonPrefixes = append(a.CommonPrefixes, dir)
		}
	}
	if s.dialect == Express {
		slices.Reverse(a.Contents)
	}
	return a
}

func (s *Server) complete(w http.ResponseWriter, id string, body []byte) {
	var request struct {
		Part []struct{ PartNumber, ETag string }
	}
	u, data := s.uploads[id], []byte{}
	if xml.Unmarshal(body, &request) != nil || len(request.Part) == 0 {
		Refuse(w, http.StatusBadRequest, "MalformedXML")
		return
	}
	for i, named := range request.Part {
		part, first := u.parts[named.PartNumber], u.parts[request.Part[0].PartNumber]
		if etagOf(part) != named.ETag || i < len(request.Part)-1 && (len(part) < minPart || len(part) != len(first)) {
			Refuse(w, http.StatusBadRequest, "InvalidPart")
			return
		}
		data = append(data, part...)
	}
	s.put(u.key, data, u.tag)
	delete(s.uploads, id)
	answer{}.write(w)
}
