# YOLOv5's own repository, and others with its output, such as YOLOv7 with --grid.
recognize:
  - metadata: {stride: "*", names: "*", task: none}
    outputs: {0: [_, _, <1300]}
  - metadata: {stride: "*", names: "*", task: none}
    operators: {Pow: true} # its box decoding, where the output's sizes are free
expects: an output [batch,anchors,5+classes]

resize: letterbox
rounding: yolov5
size: 640
padding: 114
std: 255

box_format: cxcywh
nms: true
iou_threshold: 0.45
max_detections: 1000
default_names: coco

variants:
  - when: # others' outputs, which would pass for these; with no columns they are refused
      - metadata: {author: Ultralytics}
      - outputs: {0: [_, _, ">1300"]}
      - outputs: {1: [_, _, 4]}
  - when: {outputs: {1: [_, _, _, _]}}
    columns: [boxes, objectness, scores, mask_terms]
    masks: 1
  - columns: [boxes, objectness, scores]
