import copy

import torch
from timm.layers import Mlp
from torch import nn

from confabn_training.network.pruning import prune, resize_hidden_layers


def make_redundant_block():
    """Return a block in which 64 of 128 hidden units duplicate the others, and an input."""
    torch.manual_seed(0)
    network = nn.Sequential(Mlp(80, 128)).requires_grad_(False)
    for parameter in (network[0].fc1.weight, network[0].fc1.bias):
        parameter[64:] = parameter[:64]
    return network, torch.randn(2000, 80)


def test_retained_units_compensate_for_pruned_units():
    network, x = make_redundant_block()
    before = network(x)
    prune(network, 0.5, lambda: network(x))
    assert network[0].fc1.weight.shape == (64, 80)
    assert (network(x) - before).norm() < 0.25 * before.norm()


def test_resized_network_loads_pruned_weights():
    network, x = make_redundant_block()
    full = copy.deepcopy(network)
    prune(network, 0.25, lambda: network(x))
    resize_hidden_layers(full, network.state_dict())
    full.load_state_dict(network.state_dict())
    assert torch.equal(full(x), network(x))
