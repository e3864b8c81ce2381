"""How a restored scan differs from its original: in numbers, by SSIM, and as a figure."""
