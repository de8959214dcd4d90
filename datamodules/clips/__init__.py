"""Sensor data and layout for each scene, as WebDataset shards."""
