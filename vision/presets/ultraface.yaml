# The Ultra-Light-Fast-Generic-Face-Detector, exported with its box decoding.
recognize:
  - inputs: {input: [_, 3, 240, 320]}
    outputs: {scores: [_, 4420, 2], boxes: [_, 4420, 4]}
    operators: {Exp: true}
  - inputs: {input: [_, 3, 480, 640]}
    outputs: {scores: [_, 17640, 2], boxes: [_, 17640, 4]}
    operators: {Exp: true}
expects: the outputs scores [batch,priors,2] and boxes [batch,priors,4]

resize: stretch
size: 320x240
mean: 127
std: 128

boxes: boxes
box_units: fractions
scores: scores
background: first
nms: true
iou_threshold: 0.3
class_count: 2
default_names: {1: face}
