"""Hydra configs: one file a command, one folder a choice."""
