"""Where our step's time goes in the jobs that gain least, by TensorFlow's profiler."""

import collections
import sys
import tempfile
from pathlib import Path

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf import xplane_pb2

from .job_cases import OURS, build
from .jobs import step_times


def _profile(name: str, xla: bool) -> None:
    step_times(*(built := build(name, OURS, xla)), 0)
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder, tf.profiler.experimental.ProfilerOptions(3)):
            steps = step_times(*built, 2)
        trace = xplane_pb2.XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    spent: dict[str, float] = collections.defaultdict(float)
    for plane in trace.planes:
        for event in (event for line in plane.lines for event in line.events):
            kind = plane.event_metadata[event.metadata_id].name.split("#")[0].split(":", 1)[-1]
            spent[kind] += event.duration_ps / 1e9 / (len(steps) + 1)
    print(
        f"\n{name}{', XLA' * xla}: {steps.mean():.2f} ms a step. Events nest, and threads overlap."
    )
    for kind in sorted(spent, key=spent.__getitem__, reverse=True)[:30]:
        print(f"{spent[kind]:8.3f} {kind}")


if __name__ == "__main__":
    for job in sys.argv[1:] or ["DNA", "flights", "narrow table", "segmentation"]:
        _profile(job, xla=False)
        _profile(job, xla=True)
