# Ultralytics' exports: YOLOv5u to YOLO26, and RT-DETR.
recognize:
  - metadata: {author: Ultralytics}
  - metadata: {stride: "*", names: "*"} # all that the first exports had
    outputs: {output0: [_, <1300, _]}
    operators: {Pow: false}
expects: >-
  an export for the task detect, segment, pose or obb, whose first output is
  [batch,4+classes,anchors] or [batch,detections,6], with any further columns

resize: letterbox
size: $imgsz or 640
stride: $stride or 32
padding: 114
std: 255
drop_empty_masks: true
default_names: coco

variants:
  - when: {metadata: {task: classify}}
    expects: a detector, and this model is a classifier, which `tercel run` runs

  - when:
      - metadata: {head: RTDETRDecoder}
      - {operators: {GridSample: true}, outputs: {1: false}}
    resize: stretch
    box_format: cxcywh
    box_units: fractions
    clip: false
    columns: [boxes, scores] # older versions leave the choice of a class to the caller
    variants:
      - when: {operators: {TopK: 1}} # that one chooses the queries
      - when: {outputs: {0: [_, _, 6]}}
        columns: [boxes, scores, classes]

  # A row for each detection, from an NMS-free head or from nms=True.
  - when:
      - metadata: {end2end: "True"}
      - metadata: {args: "*'nms': True*"}
      - outputs: {0: [_, _, 6], 1: false}
      - outputs: {0: [_, _, 7], 1: false}
      - outputs: {0: [_, _, 57], 1: false}
      - outputs: {0: [_, _, 38], 1: [_, _, _, _]}
    variants:
      - when: {metadata: {args: "*'nms': True*"}}
        most_frames: $batch or 1 # the export's loop over the batch is unrolled
        variants: &detections
          - when: {outputs: {1: [_, _, _, _]}}
            columns: [boxes, scores, classes, mask_terms]
            masks: 1
          - when: [metadata: {task: pose}, {metadata: {task: none}, outputs: {0: [_, _, 57]}}]
            columns: [boxes, scores, classes, keypoints]
            keypoint_shape: $kpt_shape or [17, 3]
          - when: [metadata: {task: obb}, {metadata: {task: none}, outputs: {0: [_, _, 7]}}]
            columns: [boxes, scores, classes, angle]
            box_format: cxcywh
          - columns: [boxes, scores, classes]
      - when: {operators: {NonMaxSuppression: true}}
        most_frames: 1
        variants: *detections
      - variants: *detections

  # A column for each anchor.
  - transposed: true
    box_format: cxcywh
    nms: true
    iou_threshold: 0.7
    variants:
      - when: [metadata: {task: segment}, outputs: {0: [_, <1300, _], 1: [_, _, _, _]}]
        columns: [boxes, scores, mask_terms]
        masks: 1
      - when: [metadata: {task: pose}, metadata: {kpt_shape: "*"}]
        columns: [boxes, scores, keypoints]
        keypoint_shape: $kpt_shape or [17, 3]
      - when:
          - metadata: {task: obb}
          - {metadata: {task: none}, operators: {Cos: true}, outputs: {0: [_, <1300, _], 1: false}}
        columns: [boxes, scores, angle]
      - when: {metadata: {task: none, names: none}, outputs: {0: [_, 56, _]}}
        expects: >-
          metadata that says whether 56 columns are 52 classes or 17 keypoints. A preset file with
          'base: ultralytics' can say so too, by 'columns' and 'keypoint_shape'
      - when:
          - metadata: {task: detect}
          - {metadata: {task: none, stride: "*"}, outputs: {0: [_, <1300, _]}}
          - {metadata: {task: none}, outputs: {0: [_, <1300, _], 1: false}}
        columns: [boxes, scores]
