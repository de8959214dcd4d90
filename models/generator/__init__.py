"""The video generator: a tokenizer, a condition encoder, backbones and sampling."""
