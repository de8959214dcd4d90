"""Shipped weights, each with its model card. `checkpoint=NAME` reads NAME.safetensors."""
