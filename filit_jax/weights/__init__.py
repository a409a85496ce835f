"""Pretrained weights, from the Hugging Face hub or a local file."""
