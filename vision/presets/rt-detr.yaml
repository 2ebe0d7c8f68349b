# RT-DETR, D-FINE and DEIM, from their own repositories or from Hugging Face.
recognize:
  inputs: {orig_target_sizes: true}
  outputs: {labels: true, boxes: true, scores: true}
expects: >-
  the outputs labels, boxes and scores with the input orig_target_sizes, or the outputs logits and
  pred_boxes

resize: stretch
size: 640
filter: pillow
std: 255
default_names: coco

variants:
  - when: {outputs: {pred_boxes: true}}
    mask_input: pixel_mask or none
    boxes: pred_boxes
    box_format: cxcywh
    box_units: fractions
    clip: false
    scores: logits or pred_logits
    activation: sigmoid
    every_class: true
  - when: {inputs: {orig_target_sizes: true}}
    size_input: orig_target_sizes
    boxes: boxes
    scores: scores
    classes: labels
