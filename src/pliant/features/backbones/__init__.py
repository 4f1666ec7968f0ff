"""Frozen pretrained networks as `Features`. Only `networks` and `convnets` import PyTorch."""
