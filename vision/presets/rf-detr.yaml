# Roboflow's RF-DETR, from its own exporter or from Hugging Face.
recognize:
  - metadata: {rfdetr_inference: "*"}
  - inputs: {input: true}
    outputs: {dets: [_, _, _], labels: [_, _, _]}
expects: the outputs dets [batch,queries,4] and labels [batch,queries,classes]

resize: stretch
filter: torch
mean: [123.675, 116.28, 103.53]
std: [58.395, 57.12, 57.375]
mask_input: pixel_mask or none

boxes: dets or pred_boxes
box_format: cxcywh
box_units: fractions
scores: labels or logits or pred_logits
activation: sigmoid
every_class: true
masks: masks or pred_masks or none
mask_area: input
mask_logits: true
names: $rfdetr_inference.class_id_to_name or none
default_names: coco91

variants:
  - when: {metadata: {rfdetr_inference: '*"resize_antialias":true*'}}
    filter: pillow
