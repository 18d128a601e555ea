"""The `lines` augmentation: cracks, and the stains, joints and cameras that obscure them."""
