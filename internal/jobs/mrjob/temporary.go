package mrjob

import "github.com/dsort/dsort/internal/jobs/mrjob/text"

// These names have moved to package text.
type Encoding = text.Encoding

// Binary is text.Binary.
const Binary = text.Binary

// ParseEncoding is text.ParseEncoding.
var ParseEncoding = text.ParseEncoding
