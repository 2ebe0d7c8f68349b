# torchvision's detectors, which resize and normalize inside the model.
recognize:
  - inputs: {0: [3, _, _]}
    outputs: {boxes: [_, _], labels: [_], scores: [_]}
  - inputs: {0: [_, 3, _, _]}
    outputs: {boxes: [_, _], labels: [_], scores: [_]}
    operators: {NonMaxSuppression: true, Sub: true, Div: true, Resize: true}
expects: boxes [detections,4], then int64 labels and scores in either order

resize: fit
std: 255
default_names: coco91

variants:
  - when: {outputs: {boxes: [_, _], labels: int64, scores: true}}
    boxes: boxes
    classes: labels
    scores: scores
    variants: &extras
      - when: [outputs: {masks: true}, outputs: {3: [_, _, _, _]}]
        masks: masks or 3
        mask_area: input
      - when: [outputs: {keypoints: true}, outputs: {3: [_, _, _], 4: [_, _]}]
        keypoints: keypoints or 3
        keypoint_shape: [17, 3]
  - when: {outputs: {0: [_, _], 1: int64}} # the R-CNNs' order
    boxes: 0
    classes: 1
    scores: 2
    variants: *extras
  - when: {outputs: {0: [_, _], 2: int64}} # that of RetinaNet, FCOS and SSD
    boxes: 0
    scores: 1
    classes: 2
