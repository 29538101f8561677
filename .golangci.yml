version: "2"
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, unconvert]
  settings:
    errcheck:
      # Errors of writes to a terminal or a buffer, and of closing what was only read, tell nobody anything.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer)$
          msg: a state machine is given the time by the leader's loop
        - pattern: ^sync\.(Mutex|RWMutex|WaitGroup|Cond)$
          msg: a state machine runs on the leader's loop alone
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
        state-machines-are-pure:
          files:
            - "**/internal/history/**"
            - "**/internal/holdout/**"
            - "**/internal/learn/**"
            - "**/internal/ledger/**"
            - "**/internal/osthealth/**"
            - "**/internal/rollout/**"
            - "**/internal/telemetry/**"
            - "!$test"
          deny:
            - {pkg: google.golang.org, desc: protobuf and gRPC stay at the edges}
            - {pkg: ostler.example/ostler/proto, desc: protobuf and gRPC stay at the edges}
            - {pkg: go.etcd.io, desc: the leader's loop does the writing}
            - {pkg: os, desc: a state machine reads no file and runs nothing}
  exclusions:
    rules:
      - {linters: [forbidigo], path-except: "^internal/(history|ledger|osthealth|rollout|telemetry)/"}
      - {linters: [forbidigo], path: _test\.go$}
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
