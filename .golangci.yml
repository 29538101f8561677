version: "2"
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert]
  settings:
    errcheck:
      # Errors of writes to a terminal or a buffer, and of closing what was only read, tell nobody anything.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        decisions-are-pure:
          files:
            - "**/internal/fabric/**"
            - "**/internal/place/**"
            - "**/internal/route/**"
            - "**/internal/sim/**"
            - "!$test"
          deny:
            - {pkg: google.golang.org, desc: protobuf and gRPC stay at the edges}
            - {pkg: ostler.example/ostler/proto, desc: protobuf and gRPC stay at the edges}
            - {pkg: go.etcd.io, desc: decisions keep no state}
            - {pkg: time, desc: take elapsed seconds as an argument}
            - {pkg: os/exec, desc: decisions run nothing}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
