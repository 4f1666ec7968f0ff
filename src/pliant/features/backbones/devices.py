from pliant.features.networks.devices import CPU, torch_device

__all__ = ["CPU", "torch_device"]
