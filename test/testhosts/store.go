//go:build linux

package testhosts

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/test/teststore"
)

const storePort = 8333

// StartStore starts SeaweedFS on the host, with teststore's keys and bucket, and returns its URL.
func (h *Host) StartStore() (endpoint string, _ error) {
	return h.startStore(func(dir string) []string {
		// SeaweedFS's parts meet at sockets with fixed names in /tmp, so two servers that shared /tmp would use each
		// other's volumes. The program may lie in /tmp too, and is therefore opened first.
		const withOwnTmp = `exec 3<"$(command -v weed)" && mount --bind "$0" /tmp && exec /proc/self/fd/3 "$@"`
		return []string{
			"AWS_ACCESS_KEY_ID=" + teststore.Key, "AWS_SECRET_ACCESS_KEY=" + teststore.Secret,
			"TMPDIR=/tmp", "unshare", "--mount", "sh", "-c", withOwnTmp, dir,
			"server", "-ip", h.Addr.String(), "-dir", "/tmp", "-s3", "-master.volumeSizeLimitMB=1024",
			"-volume.max=200", "-volume.minFreeSpace=1GiB", "-master.telemetry=false",
		}
	})
}

// StartMinIO does the same with MinIO.
func (h *Host) StartMinIO() (endpoint string, _ error) {
	return h.startStore(func(dir string) []string {
		return []string{
			"MINIO_ROOT_USER=" + teststore.Key, "MINIO_ROOT_PASSWORD=" + teststore.Secret,
			"MINIO_UPDATE=off", "MINIO_BROWSER=off", "HOME=" + h.Dir,
			"minio", "server", "--quiet", "--address", fmt.Sprint(h.Addr, ":", storePort), dir,
		}
	})
}

// startStore takes a function that returns the variables and the command of a server with its data in dir.
func (h *Host) startStore(command func(dir string) []string) (endpoint string, _ error) {
	dir := filepath.Join(h.Dir, "store")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	if err := h.daemon("env", command(dir)...); err != nil {
		return "", err
	}
	endpoint = fmt.Sprintf("http://%s:%d", h.Addr, storePort)
	return endpoint, h.await("env", `curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 --user "$1" \
		-H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X PUT "$2"`,
		teststore.Key+":"+teststore.Secret, endpoint+"/"+teststore.Bucket)
}

// ProxyStore puts faults before the host's store, on another port of the host, and returns that URL.
func (h *Host) ProxyStore(faults *teststore.Faults) (endpoint string, _ error) {
	listener, err := within(h, func() (net.Listener, error) { return net.Listen("tcp", h.Addr.String()+":0") })
	if err != nil {
		return "", err
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint(h.Addr, ":", storePort)})
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	faults.Server = proxy
	proxy.Transport = &http.Transport{
		MaxIdleConnsPerHost: 1024, DisableCompression: true,
		DialContext: func(_ context.Context, network, address string) (net.Conn, error) {
			return within(h, func() (net.Conn, error) { return net.Dial(network, address) })
		},
	}
	server := &http.Server{Handler: faults}
	go func() { _ = server.Serve(listener) }() // it ends by being closed
	h.cluster.undo = append(h.cluster.undo, server.Close)
	return "http://" + listener.Addr().String(), nil
}

// within makes a socket on the host. Its thread must come back: if it ended, so would the commands that it has started.
func within[Socket any](h *Host, open func() (Socket, error)) (socket Socket, _ error) {
	enter := func(namespace *os.File) error { return unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET) }
	runtime.LockOSThread()
	own, ownErr := os.Open("/proc/thread-self/ns/net")
	hosts, err := os.Open(fmt.Sprintf("/proc/%s/ns/net", h.pid()))
	if err = errors.Join(ownErr, err); err == nil {
		err = enter(hosts)
	}
	if err == nil {
		socket, err = open()
		if err := enter(own); err != nil {
			return socket, err
		}
	}
	runtime.UnlockOSThread()
	return socket, errors.Join(err, own.Close(), hosts.Close())
}
