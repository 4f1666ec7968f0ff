"""Frozen pretrained networks as `Features`. Only `networks`, `loading` and `convnets` import PyTorch."""
