"""Seeded detectors from their makers' packages, each with what its maker's own code finds.

    python -m tests.exporters.makers.PACKAGE FOLDER NAME...

The packages are tools of the tests only. They read their variables when they are imported, so this
file keeps them from the network, from pip and from the user's own settings.
"""

import os
import sys
import tempfile

_SETTINGS = tempfile.TemporaryDirectory(prefix="makers-")
os.environ.update(
    dict.fromkeys(["YOLO_CONFIG_DIR", "YOLOV5_CONFIG_DIR", "RF_HOME"], _SETTINGS.name),
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="false",
    YOLO_VERBOSE="false",
    YOLOv5_AUTOINSTALL="false",
    HF_HUB_OFFLINE="1",
    ORT_DISABLE_TELEMETRY="1",
)


def _refuse_the_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        raise OSError(f"the makers' packages must stay offline, but called {event}{arguments}")


sys.addaudithook(_refuse_the_network)
