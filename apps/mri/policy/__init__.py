"""What a scan may lose: its noise, and the checks by which it stays lossless under --lossy."""
