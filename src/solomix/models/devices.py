"""Where PyTorch models run."""


def best_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
