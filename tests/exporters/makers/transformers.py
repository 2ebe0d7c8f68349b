"""Small DETR, RT-DETR and D-FINE models of Hugging Face's, with its image processors."""

from functools import partial
from types import SimpleNamespace

import onnx
import torch
import transformers

from tests.exporters import export_torchvision
from tests.exporters.conditioning import set_batch_norms, set_scores, standardize
from tests.exporters.export_hub import Fields
from tests.exporters.makers.common import THRESHOLD, main, runner, sample_pictures

SIDE = 256
OUTPUTS = ["logits", "pred_boxes"]
SMALL = {"num_labels": 20, "num_queries": 60, "decoder_layers": 2, "encoder_layers": 1}
WIDTHS = [32, 64, 128, 256]


def predict(processor, run, photo, threshold=THRESHOLD):
    outputs = run(processor(photo, return_tensors="pt")["pixel_values"])
    named = SimpleNamespace(**dict(zip(OUTPUTS, outputs, strict=True)))
    [found] = processor.post_process_object_detection(named, threshold, [photo.shape[:2]])
    return {"boxes": found["boxes"], "scores": found["scores"], "classes": found["labels"]}


def save(network, path, axes=None):
    inputs = (torch.zeros(1, 3, SIDE, SIDE),)
    fields = Fields(network, OUTPUTS).eval()
    onnx.save(export_torchvision.export(fields, inputs, ["pixel_values"], OUTPUTS, axes), path)


def detr(path):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32, 32, 64], depths=[1] * 4, out_features=["stage4"]
    )
    config = transformers.DetrConfig(backbone_config=backbone, init_std=0.08, **SMALL)
    network = transformers.DetrForObjectDetection(config).eval()
    network.model.query_position_embeddings.weight.normal_()
    run = partial(network, (sample_pictures(SIDE, SIDE) - 0.45) / 0.225)
    boxes = network.bbox_predictor.layers[-1]
    standardize(run, {network.class_labels_classifier: (0.0, 1.0), boxes: (-0.4, 0.5)})
    save(network, path, {"pixel_values": {0: "batch", 2: "height", 3: "width"}})
    return partial(predict, transformers.DetrImageProcessorPil(), runner(path))


def conditioned(network):
    run = partial(network.eval(), sample_pictures(SIDE, SIDE))
    set_batch_norms(network, run)
    first_boxes = network.model.enc_bbox_head.layers[-1]
    standardize(run, {first_boxes: (torch.tensor([0, 0, 1.0, 1.0]), 0.3)})
    set_scores(run, [network.model.decoder.class_embed[-1]], 15)
    return network


def rt_detr_network():
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=16, hidden_sizes=WIDTHS, depths=[1] * 4, out_indices=[2, 3, 4]
    )
    how = {"encoder_in_channels": WIDTHS[1:], "freeze_backbone_batch_norms": False}
    config = transformers.RTDetrConfig(backbone_config=backbone, **how, **SMALL)
    return conditioned(transformers.RTDetrForObjectDetection(config))


def d_fine_network():
    config = transformers.DFineConfig(freeze_backbone_batch_norms=False, **SMALL)
    return conditioned(transformers.DFineForObjectDetection(config))


def rt_detr_processor():
    return transformers.RTDetrImageProcessorPil(size={"height": SIDE, "width": SIDE})


def stretched(make_network, path):
    save(make_network(), path)
    return partial(predict, rt_detr_processor(), runner(path))


class WithSizes(torch.nn.Module):
    """The inputs and outputs that the exporters of RT-DETR, D-FINE and DEIM themselves give."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images, sizes):
        logits, boxes = self.network(images)
        scores, pairs = logits.sigmoid().flatten(1).topk(logits.shape[1])
        centres, sides = boxes.chunk(2, -1)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], -1) * sizes.repeat(1, 2)
        queries = (pairs // logits.shape[2])[..., None].expand(-1, -1, 4)
        return pairs % logits.shape[2], corners.gather(1, queries), scores


def with_sizes(path):
    network = Fields(d_fine_network(), OUTPUTS)
    inputs = torch.zeros(1, 3, SIDE, SIDE), torch.tensor([[SIDE, SIDE]])
    names = ["images", "orig_target_sizes"], ["labels", "boxes", "scores"]
    onnx.save(export_torchvision.export(WithSizes(network).eval(), inputs, *names, None), path)
    return partial(predict, rt_detr_processor(), network)


if __name__ == "__main__":
    main(
        {
            "hf-detr": detr,
            "hf-rt-detr": partial(stretched, rt_detr_network),
            "hf-d-fine": partial(stretched, d_fine_network),
            "d-fine-with-sizes": with_sizes,
        }
    )
