"""The detectors that are held to their makers' code. Each script is in the package `makers`."""

RAW = {"imgsz": 256}
NMS_FREE = RAW | {"nms": False}
WITH_NMS = RAW | {"nms": True}

# A model's description, and the arguments of Ultralytics' exporter.
ULTRALYTICS = {
    "yolov5nu": ("yolov5n", RAW),
    "yolov6n": ("yolov6n", RAW),
    "yolov8n": ("yolov8n", RAW),
    "yolov9t": ("yolov9t", RAW),
    "yolov10n": ("yolov10n", RAW),
    "yolov10n-end2end": ("yolov10n", NMS_FREE),
    "yolo11n": ("yolo11n", RAW),
    "yolo11n-640": ("yolo11n", {"imgsz": 640}),
    "yolo11n-wide": ("yolo11n", {"imgsz": [192, 320]}),
    "yolo11n-batch2": ("yolo11n", RAW | {"batch": 2}),
    "yolo11n-dynamic": ("yolo11n", RAW | {"dynamic": True}),
    "yolo11n-nms": ("yolo11n", WITH_NMS),
    "yolo11n-nms-dynamic": ("yolo11n", WITH_NMS | {"dynamic": True, "batch": 2}),
    "yolo11n-seg": ("yolo11n-seg", RAW),
    "yolo11n-seg-dynamic": ("yolo11n-seg", RAW | {"dynamic": True}),
    "yolo11n-seg-nms": ("yolo11n-seg", WITH_NMS),
    "yolo11n-pose": ("yolo11n-pose", RAW),
    "yolo11n-pose-nms": ("yolo11n-pose", WITH_NMS),
    "yolo11n-obb": ("yolo11n-obb", RAW),
    "yolo11n-obb-nms": ("yolo11n-obb", WITH_NMS),
    "yolo12n": ("yolo12n", RAW),
    "yolo26n": ("yolo26n", RAW),
    "yolo26n-end2end": ("yolo26n", NMS_FREE),
    "yolo26n-seg-end2end": ("yolo26n-seg", NMS_FREE),
    "yolo26n-pose-end2end": ("yolo26n-pose", NMS_FREE),
    "yolo26n-obb-end2end": ("yolo26n-obb", NMS_FREE),
    "rtdetr-l": ("rtdetr-l", RAW),
}

# These are only timed, or planned to count their launches on a GPU.
FULL_SIZE = {
    f"{name}-640": (name, {"imgsz": 640})
    for name in ("yolo11s", "yolo26n", "yolov8n", "yolov8m", "yolo11n-seg", "rtdetr-l")
}

# Each case's script.
SCRIPTS = dict.fromkeys(ULTRALYTICS, "ultralytics") | {
    name: script
    for script, names in {
        "yolov5": ["yolov5n", "yolov5n-seg"],
        "yolox": ["yolox-nano", "yolox-nano-decoded"],
        "rfdetr": ["rf-detr-nano", "rf-detr-seg-nano"],
        "transformers": ["hf-detr", "hf-rt-detr", "hf-d-fine", "d-fine-with-sizes"],
        "torchvision": ["faster-rcnn", "mask-rcnn", "keypoint-rcnn", "ssdlite", "retinanet"],
        "mmcv": ["mmdeploy-form"],
    }.items()
    for name in names
}
