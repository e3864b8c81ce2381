"""The randomized HOSVD: its sketches, its passes over a tensor, and its refinement."""
