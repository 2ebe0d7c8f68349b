# MMDeploy's exports, with RTMDet's preparation.
recognize:
  outputs: {dets: [_, _, _], labels: [_, _]}
  operators: {HardSigmoid: true, GlobalAveragePool: true, Sigmoid: true} # RTMDet's channel attention
expects: the outputs dets [batch,detections,5] and labels [batch,detections]

resize: pad
size: 640
padding: 114
bgr: true
mean: [103.53, 116.28, 123.675]
std: [57.375, 57.12, 58.395]

boxes: dets[:-1]
scores: dets[-1]
classes: labels
masks: masks or none
default_names: coco
