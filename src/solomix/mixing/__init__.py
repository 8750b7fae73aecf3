"""Recipes, samplers, the renderer, the PyTorch dataset and the writer."""
