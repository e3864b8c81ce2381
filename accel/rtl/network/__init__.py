"""Convolutional networks on the integer core: graph -> quantising -> scheduling -> running.

Maps are stored pixel by pixel, so a patch is a few runs of whole words, and a layer is one flat dot
product for each pixel and output channel. Additions, upsampling and pooling are such layers too.
"""
