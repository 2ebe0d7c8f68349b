"""Sends a photo to a detector in Triton, and prints a line of JSON for each object."""

import argparse
import json

import numpy as np
import tritonclient.grpc as triton
from PIL import Image, ImageOps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo")
    parser.add_argument("--model", default="frames")
    parser.add_argument("--url", default="127.0.0.1:8001")
    args = parser.parse_args()

    pixels = np.asarray(ImageOps.exif_transpose(Image.open(args.photo)).convert("RGB"))[None]
    frames = triton.InferInput("frames", pixels.shape, "UINT8")
    frames.set_data_from_numpy(pixels)
    result = triton.InferenceServerClient(args.url).infer(args.model, [frames])

    count = result.as_numpy("count").item()
    columns = (result.as_numpy(name)[0, :count].tolist() for name in ("classes", "scores", "boxes"))
    for number, score, box in zip(*columns, strict=True):
        print(json.dumps({"class": number, "score": score, "box": box}))


if __name__ == "__main__":
    main()
