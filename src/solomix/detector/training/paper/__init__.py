"""Train FSD50K-Solo's classifier on a frozen encoder."""
