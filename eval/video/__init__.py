"""What `eval/train_masks.py` trains the mask network with."""
