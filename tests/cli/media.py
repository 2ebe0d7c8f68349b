"""Pictures and videos for tests. Videos are made, and read back, by the ffmpeg program."""

import io
import json
import subprocess

import numpy as np
from PIL import Image


def encoded(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def ffmpeg(*arguments, stdin=b""):
    line = ["ffmpeg", "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(line, input=stdin, stdout=subprocess.PIPE, check=True).stdout


def clip(path, *flags, size="64x48", rate="10", frames=12):
    """A moving test card."""
    card = f"testsrc=size={size}:rate={rate}"
    ffmpeg("-f", "lavfi", "-i", card, "-frames:v", frames, "-pix_fmt", "yuv420p", *flags, path)
    return path


def frames_of(path):
    """Upright RGB arrays."""
    data = ffmpeg(
        "-i", path, "-vsync", "0", "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe", "-"
    )
    size = len(encoded(Image.open(io.BytesIO(data)), "PPM"))
    pictures = (Image.open(io.BytesIO(data[at : at + size])) for at in range(0, len(data), size))
    return [np.asarray(picture) for picture in pictures]


def probed(path):
    """The video's stream, with the times of its frames as `seconds`."""
    line = ["ffprobe", "-v", "error", "-of", "json", "-select_streams", "v", path]
    line += ["-show_streams", "-show_frames"]
    found = json.loads(subprocess.run(line, stdout=subprocess.PIPE, check=True).stdout)
    seconds = [float(frame["best_effort_timestamp_time"]) for frame in found["frames"]]
    return {**found["streams"][0], "seconds": [time - seconds[0] for time in seconds]}
