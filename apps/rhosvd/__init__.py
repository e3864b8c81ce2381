"""The `rhosvd` command. The libraries are `accel`, `bgsub` and `mri`."""
