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
    variants: &backbones
      # DEIMv2 from size S up has a vision transformer, which was trained with ImageNet's levels.
      - when: {attributes: {Conv.strides: [16, 16]}}
        mean: [123.675, 116.28, 103.53]
        std: [58.395, 57.12, 57.375]
  - when: {inputs: {orig_target_sizes: true}}
    size_input: orig_target_sizes
    boxes: boxes
    scores: scores
    classes: labels
    variants: *backbones
