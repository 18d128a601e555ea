import torch

from confabn_training.export.input_checks import Novelty


def test_quantization_noise_is_not_novel_for_low_rank_features():
    torch.manual_seed(0)
    features = torch.randn(200, 4) @ torch.randn(4, 64)
    novelty = Novelty(features)
    reference, quantized = novelty(features), novelty(features + 0.004 * torch.randn_like(features))
    assert (quantized / reference).mean() < 1.2
    assert novelty(torch.randn(20, 64)).min() > 10 * reference.max()
