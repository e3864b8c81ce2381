"""The stages behind `bgsub.Subtractor`.

An *image* is float32, (channels, height, width), at the model's size: luma from 0 to 255, then,
unless the source is grey, two chroma planes centred on 0. A *sample* is the same in uint8, with
chroma centred on 128. A *mask* is uint8, 0 or 1.

    grid        shrinks a frame, and enlarges its mask
    scene       runs the stages below, in this order
    tracking    follows the camera, by `landmarks`, with the warps of `camera`
    light       fits one gain and offset to the frame
    background  keeps each pixel's mean and noise, and `subspace` the ways in which tiles move
    residuals   is what they leave of the frame, and `scoring` weighs it
    cuts        asks for a new scene when the old one is gone
    segmenter   turns scores into `blobs`, with the help of `salience` at first
    resting     times what is still, so that `ghosts` and old objects are absorbed
    former      remembers what they replaced, so that it is known when it shows again

`scouting` finds a file's first background, `plate` keeps its fine detail, `storage` saves it all,
and `learned` refines masks by a pretrained `network`.
"""
