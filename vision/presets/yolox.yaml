# Megvii's YOLOX, from release 0.1.1 on.
recognize: # the slices of its first layer, and none of the arithmetic that decodes other YOLOs
  inputs: {images: [_, 3, _, _], 1: false}
  outputs: {output: [_, _, <1300], 1: false}
  operators: {Slice: true, Pow: false, Sub: false, Softmax: false}
expects: an output [batch,anchors,5+classes]

resize: pad
rounding: yolox
size: 640
padding: 114
bgr: true

box_format: cxcywh
nms: true
iou_threshold: 0.45
default_names: coco

variants:
  - when: # others' outputs, which would pass for these; with no columns they are refused
      - metadata: {author: Ultralytics}
      - outputs: {0: [_, _, ">1300"]}
      - outputs: {1: [_, _, 4]}
  - when: {operators: {Exp: true}} # exported with --decode_in_inference
    columns: [boxes, objectness, scores]
  - columns: [boxes, objectness, scores]
    grid_strides: [8, 16, 32]
