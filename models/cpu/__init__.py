"""Float32 layers for inference on a CPU that do less work than torch's."""
