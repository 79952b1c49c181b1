// Package objects gives access to a store such as S3. It leaves the making of each request to a [Client].
//
// Every read has If-Match, so an input that changes is noticed. An output is a multipart upload with a CRC-32C for each
// part, and a tag in its metadata by which a job knows its own objects. Stores differ in whether a completion can be
// conditional, and in how they list uploads, so a probe finds that out before any work.
//
// A job keeps a claim beside its output, which is an empty object that it renews every 2 s. A second job fails when it
// sees a renewal, and takes over after 10 s without one. A claim needs no conditional write, only listings that show
// every finished write.
package objects
