"""The stages behind `bgsub.Subtractor`.

A *sample* is a frame at the model's size: uint8, (3, height, width), of luma and two chroma planes
centred on 128. An *image* is the same in float32, with chroma centred on 0. A *mask* is uint8,
0 or 1.

    grid        shrinks a frame, and enlarges its mask
    scene       runs the stages below, in this order
    align       follows the camera
    background  predicts the frame from each pixel's mean, under the frame's `light`
    cuts        tells when the frame shows another scene
    subspace    explains local light, sway and shake, by a Tucker model of the tiles
    evidence    lays out how the frame differs from all that, as planes
    network     decides from those what is foreground, and where the background is out of date
    upkeep      learns from the frame, and times what rests

`scouting` finds a file's first background, `plate` keeps its fine detail, and `storage` saves it
all. `tuning` holds the constants.
"""
