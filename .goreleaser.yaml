# make release builds all of this into dist/, and publishes nothing.
version: 2
project_name: dsort

before:
  hooks:
    - sh tools/release/pages.sh bin/release

builds:
  - id: linux
    main: ./cmd/dsort
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    goos: [linux]
    goarch: [amd64, arm64]
    hooks:
      post: >-
        go run ./tools/image --name dsort:latest --arch {{ .Arch }} --entrypoint /usr/bin/dsort
        --output dist/dsort_{{ .Version }}_linux_{{ .Arch }}.image.tar
        "/usr/bin/dsort={{ .Path }}" /usr/bin/gensort@dsort /usr/bin/valsort@dsort
  - id: macos
    main: ./cmd/dsort
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    goos: [darwin]
    goarch: [amd64, arm64]

archives:
  - files: [LICENSE, README.md]

nfpms:
  - ids: [linux]
    formats: [deb, rpm]
    description: A distributed sort benchmark
    maintainer: The dsort maintainers
    license: MIT
    section: utils
    suggests: [kubectl]
    scripts:
      postinstall: tools/release/link.sh
      postremove: tools/release/unlink.sh
    contents:
      - {src: bin/release/man/*.gz, dst: /usr/share/man/man1/}
      - {src: bin/release/dsort.bash, dst: /usr/share/bash-completion/completions/dsort}
      - {src: bin/release/dsort.fish, dst: /usr/share/fish/vendor_completions.d/dsort.fish}
      - {src: bin/release/dsort.zsh, dst: /usr/share/zsh/vendor-completions/_dsort, packager: deb}
      - {src: bin/release/dsort.zsh, dst: /usr/share/zsh/site-functions/_dsort, packager: rpm}
      - {src: LICENSE, dst: /usr/share/doc/dsort/copyright}
      - {src: ../../bin/dsort, dst: /usr/lib/dsort/gensort, type: symlink}
      - {src: ../../bin/dsort, dst: /usr/lib/dsort/valsort, type: symlink}

checksum:
  name_template: checksums.txt
  extra_files:
    - glob: dist/*.image.tar

snapshot:
  version_template: "{{ .Env.VERSION }}"

changelog:
  disable: true
