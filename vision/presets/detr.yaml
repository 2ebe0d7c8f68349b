# DETR, and the models that share its preparation, from Hugging Face.
recognize:
  outputs: {logits: [_, _, _], pred_boxes: [_, _, _]}
  operators: {GridSample: false, Log: false}
expects: the outputs logits [batch,queries,classes+1] and pred_boxes [batch,queries,4]

resize: fit
size: 1333x800
rounding: detr
filter: pillow
mean: [123.675, 116.28, 103.53]
std: [58.395, 57.12, 57.375]
mask_input: pixel_mask or none

boxes: pred_boxes
box_format: cxcywh
box_units: fractions
clip: false
scores: logits or pred_logits
default_names: coco91

variants:
  # Deformable and Conditional DETR refine reference points, and score each class on its own.
  - when: [operators: {GridSample: true}, operators: {Log: true}]
    activation: sigmoid
    every_class: true
    max_detections: 100
  - activation: softmax
    background: last
