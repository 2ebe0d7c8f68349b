"""Makes a network of seeded weights behave like a trained one.

Its activations get an ordinary size, its outputs follow the picture, and a few rows score well.
`run` is always a function of no arguments that runs the network on some sample pictures.
"""

import math

from torch import nn

THRESHOLD_LOGIT = math.log(0.25 / 0.75)


def adjust(run, modules, rule):
    """Runs the network, calling rule(module, input, output) where each module is first used."""

    def hook(module, inputs, output):
        handles.pop(module).remove()
        rule(module, inputs[0], output)
        return module(*inputs)

    handles = {module: module.register_forward_hook(hook) for module in modules}
    run()
    for unused in handles.values():  # such as a branch that only training runs
        unused.remove()


def set_statistics(norm, x, _):
    norm.running_mean.copy_(x.mean((0, 2, 3)))
    norm.running_var.copy_(x.var((0, 2, 3), correction=0) + 0.1 * x.square().mean())


def set_batch_norms(network, run):
    """Keeps activations off their kinks, so that depth does not amplify rounding."""
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.weight.uniform_(0.3, 0.6)
        norm.bias.uniform_(0.4, 0.9)
    adjust(run, norms, set_statistics)


def by_row(layer, output):
    """A layer's output as [pictures,rows,channels]."""
    return output.flatten(2).transpose(1, 2) if isinstance(layer, nn.Conv2d) else output


def standardize(run, targets):
    """Gives the channels of each layer new weights, and the (mean, deviation) that it maps to."""

    def rule(layer, _, output):
        mean, deviation = targets[layer]
        rows = by_row(layer, output).flatten(0, -2)
        scale = deviation / rows.std(0)
        layer.weight.mul_(scale.view(-1, *[1] * (layer.weight.dim() - 1)))
        layer.bias.copy_((layer.bias - rows.mean(0)) * scale + mean)

    for layer in targets:
        layer.weight.normal_(std=0.1)
    adjust(run, targets, rule)


def set_scores(run, layers, candidates):
    """Leaves that many rows of each layer above 0.25 in the average picture."""

    def rule(layer, _, output):
        best = by_row(layer, output).amax(-1).flatten()
        edge = best.topk(candidates * len(output) + 1).values[-2:].mean()
        layer.bias.add_(THRESHOLD_LOGIT - edge)

    standardize(run, dict.fromkeys(layers, (0.0, 1.2)))
    adjust(run, layers, rule)
