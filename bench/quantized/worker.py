"""As bench.peers.worker, with the engines that can be held to AVX2 without VNNI."""

import os
import sys
from functools import partial

from bench.peers import engines
from bench.peers.worker import serve

AVX2 = "avx2"


def openvino_on_avx2() -> engines.Loader:
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    return engines.openvino(strict=True)


ON_AVX2: engines.Engines = {
    "tercel": partial(engines.tercel, True, instruction_set="avx2", disable="vnni"),
    "openvino": openvino_on_avx2,
}

if __name__ == "__main__":
    held = {engines.key_of(engine, AVX2): load for engine, load in ON_AVX2.items()}
    serve({**engines.ENGINES, **held}, *sys.argv[1:])
