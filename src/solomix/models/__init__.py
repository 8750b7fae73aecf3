"""Networks, and adapters to pretrained ones."""
