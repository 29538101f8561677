"""Reads a torus and its flows as JSON, runs them in SimGrid, and prints when each finishes."""

import json
import sys
import tempfile

import simgrid

PLATFORM = """<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
<cluster id="t" topology="TORUS" topo_parameters="{shape}" prefix="n" suffix="" radical="0-{last}"
 speed="1Gf" bw="{bandwidth}Bps" lat="0s" sharing_policy="SPLITDUPLEX"/>
</platform>"""

# Plain max-min sharing, without SimGrid's corrections for TCP.
SETTINGS = ["--cfg=network/model:CM02", "--cfg=network/crosstraffic:0", "--cfg=network/TCP-gamma:0", "--log=root.thresh:error"]


def main() -> None:
    case = json.load(sys.stdin)
    engine = simgrid.Engine(["torus"] + SETTINGS)
    with tempfile.NamedTemporaryFile("w", suffix=".xml") as platform:
        x, y, z = case["Shape"]
        platform.write(PLATFORM.format(shape=f"{x},{y},{z}", last=x * y * z - 1, bandwidth=case["Bandwidth"]))
        platform.flush()
        engine.load_platform(platform.name)
    ends = [0.0] * len(case["Flows"])

    def send(index: int) -> None:
        flow = case["Flows"][index]
        simgrid.this_actor.sleep_until(flow["Start"])
        simgrid.Comm.sendto(simgrid.Host.by_name(f"n{flow['From']}"), simgrid.Host.by_name(f"n{flow['To']}"), flow["Bytes"])
        ends[index] = simgrid.Engine.clock

    for index in range(len(ends)):
        simgrid.Actor.create(str(index), simgrid.Host.by_name("n0"), send, index)
    engine.run()
    print(json.dumps(ends))


main()
