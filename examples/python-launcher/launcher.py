r"""A launcher that talks to ostler through the .proto files alone.

It books a job, runs a command with each rank's OSTs in a JSON file, keeps that file
up to date while the command runs, and releases the job. From the checkout's root:

    pip install grpcio-tools
    mkdir stubs
    python3 -m grpc_tools.protoc -I proto --python_out=stubs --grpc_python_out=stubs \
        proto/ostler/v1/advice.proto proto/ostler/v1/job.proto
    PYTHONPATH=stubs python3 examples/python-launcher/launcher.py --nodes 'nid[000-003]' -- cat advice.json
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import grpc
from ostler.v1 import advice_pb2, job_pb2, job_pb2_grpc

TIMEOUT_SECONDS = 10


def assemble(responses: Iterable[Any]) -> Iterator[dict[str, Any]]:
    """Yield each whole advice in a stream: the first of its parts has the summary."""
    advice: dict[str, Any] = {}
    for response in responses:
        part = response.part
        if part.HasField("summary"):
            advice = {"version": part.summary.version, "abstain": part.summary.abstain, "files": []}
        advice["files"] += [{"rank": f.rank, "osts": list(f.osts), "stripe_size": f.stripe_size} for f in part.files]
        if part.last:
            yield advice


def publish(advice: dict[str, Any], path: Path) -> None:
    """Replace the file in one step, so that the job never reads half of it."""
    draft = path.with_name(path.name + ".new")
    draft.write_text(json.dumps(advice) + "\n")
    draft.replace(path)


def credential(method: str, secure: bool) -> list[tuple[str, str]]:
    """Seal the caller's identity with MUNGE. A credential is good for one call."""
    if not secure:
        return []
    sealed = subprocess.check_output(["munge", "-s", f"ostler /ostler.v1.JobService/{method}"], text=True)
    return [("ostler-munge", sealed.strip())]


def main() -> int:
    parser = argparse.ArgumentParser(description="Run a command with ostler's advice in a file.")
    parser.add_argument("--controller", default="127.0.0.1:7467")
    parser.add_argument("--ca", type=Path, help="the site's CA certificate; without it, no TLS")
    parser.add_argument("--nodes", required=True, help="a Slurm host list")
    parser.add_argument("--filesystem", default="scratch")
    parser.add_argument("--advice", type=Path, default=Path("advice.json"))
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()

    secure = args.ca is not None
    if secure:
        channel = grpc.secure_channel(args.controller, grpc.ssl_channel_credentials(args.ca.read_bytes()))
    else:
        channel = grpc.insecure_channel(args.controller)
    jobs = job_pb2_grpc.JobServiceStub(channel)
    job_id = f"python-{os.getpid()}"
    spec = advice_pb2.JobSpec(filesystem=args.filesystem, nodes=args.nodes, bytes_per_rank=2 << 30)

    try:
        request = job_pb2.AdviseRequest(job_id=job_id, spec=spec)
        (advice,) = assemble(jobs.Advise(request, timeout=TIMEOUT_SECONDS, metadata=credential("Advise", secure)))
    except (grpc.RpcError, OSError, subprocess.CalledProcessError) as error:
        print(f"running without advice: {error}", file=sys.stderr)
        return subprocess.call(args.command)
    publish(advice, args.advice)

    def follow() -> None:
        request = job_pb2.WatchRequest(job_id=job_id, after_version=advice["version"])
        try:
            for newer in assemble(jobs.Watch(request, metadata=credential("Watch", secure))):
                publish(newer, args.advice)
        except grpc.RpcError:
            pass  # the job keeps the advice that it has

    watcher = threading.Thread(target=follow)
    watcher.start()
    try:
        return subprocess.call(args.command)
    finally:
        try:
            jobs.Release(job_pb2.ReleaseRequest(job_id=job_id), timeout=TIMEOUT_SECONDS, metadata=credential("Release", secure))
        except grpc.RpcError as error:
            print(f"the job will expire unreleased: {error}", file=sys.stderr)
        channel.close()
        watcher.join()


if __name__ == "__main__":
    sys.exit(main())
