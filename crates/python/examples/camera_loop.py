"""Names and places the objects before a RealSense camera, frame after frame.

It needs the package pyrealsense2. Its one argument, which may be left out, is a model file.
"""

import sys
from collections.abc import Iterable, Iterator

import numpy as np

import cfk_gpu


def realsense() -> Iterator[cfk_gpu.Frame]:
    import pyrealsense2 as rs

    pipeline, align = rs.pipeline(), rs.align(rs.stream.color)
    scale = 1 / pipeline.start().get_device().first_depth_sensor().get_depth_scale()
    try:
        while True:
            images = align.process(pipeline.wait_for_frames())
            color, depth = images.get_color_frame(), images.get_depth_frame()
            lens = color.profile.as_video_stream_profile().intrinsics
            camera = [lens.fx, lens.fy, lens.ppx, lens.ppy]
            yield cfk_gpu.Frame(
                np.asarray(color.get_data()), np.asarray(depth.get_data()), depth_scale=scale, camera=camera
            )
    finally:
        pipeline.stop()


def watch(detector: cfk_gpu.Detector, frames: Iterable[cfk_gpu.Frame]) -> None:
    for frame in frames:
        print([f"{found.label or '?'} at {found.position[2]:.2f} m" for found in detector.detect(frame)])


if __name__ == "__main__":
    watch(cfk_gpu.Detector(sys.argv[1] if len(sys.argv) > 1 else None), realsense())
