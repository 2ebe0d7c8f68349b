# TensorFlow's Object Detection API, through tf2onnx. The model resizes and normalizes.
recognize:
  inputs: {0: uint8}
  outputs: {detection_boxes: true, detection_scores: true, detection_classes: true}
expects: the outputs detection_boxes, detection_scores and detection_classes

resize: fit

boxes: detection_boxes
box_format: yxyx
box_units: fractions
scores: detection_scores
classes: detection_classes
count: num_detections or none
masks: detection_masks or none
mask_area: box
default_names: coco91

variants:
  - when: # COCO's ids, with or without a column for the background
      - outputs: {detection_multiclass_scores: [_, _, 91]}
      - outputs: {detection_multiclass_scores: [_, _, 90]}
    class_count: 91
