"""The model's tuned constants. Levels run from 0 to 255, and pixels are the model's.

The network was trained with these values, so train it again after changing one.
"""

# Aligning
ALIGNED_PIXELS = 45_000  # larger frames are halved before they are aligned
LANDMARKS = 70  # points by which the camera is followed
FAINT = 3.0  # levels; less contrast than this is not stretched, and makes no landmark
STIRRED = 0.2  # share of the tiles that must differ before the camera is suspected
MATCHED = 0.4  # misfit, as a share of a wrong view's, of a view that is plainly right
LOST = 0.8  # and of one that shows nothing of the background
BETTER = 0.9  # a motion must cut the misfit to this share
SLIGHT = 0.3  # pixels; a smaller motion is left to the subspace
PINNED = 0.25  # if this share of the landmarks stays put, the camera has not moved
DRIFT = 0.04  # share of the frame's side by which the camera turns before the model follows,
JOLT = 0.12  # or by which it does so in a moment, as it would in shaking

# Comparing
WHITE = 248  # levels; a lighter primary may be clipped
NOISE_GATE = 2.0  # times its noise, by which a pixel must differ for the network to be asked,
LEAST_CHANGE = 3.0  # and so many levels more;
SURE_CHANGE = 12.0  # but this many levels always do
HIDDEN_WEIGHT = 0.02  # of the last frame's foreground, in fitting the light and the subspace
CONTRAST_RANGE = 1.6  # times; a change of light alters contrast and brightness about alike
OUTVOTED = 3.0  # times as many points must fit a sudden new light as fit the old one
LOCAL_GAIN = 0.3  # the usual spread of a tile's own light,
LOCAL_SHIFT = 0.5  # and of its own motion, in pixels
LEAST_SPREAD = 5.0  # levels; a tile's weaker directions are left out
DECOMPOSED_TILES = 48  # the liveliest tiles stand for all, which keeps the device's work small

# Cuts
UNLIKE = 0.65  # share of the pixels that differ in another scene
LIGHT_RANGE = 4.0  # times; a scene that is dimmed or brightened by more is another
COLOUR = 2.5  # levels of chroma at the typical pixel of a picture that has colour
CONFIRM_SECONDS = 0.2  # a flash is over sooner
SETTLE_SECONDS = 0.5  # for which a view that has changed slowly must rest

# Deciding
CONTEXT = 1  # tiles that the network is shown around those that differ
SENSITIVITY_ODDS = 5.0  # the most that sensitivity adds to the log odds; halving it takes as much
SURE_COVER = 212  # of 255; an object has a pixel that is at least so likely

# Upkeep
UPDATE_SECONDS = 0.15  # between updates, once the initial frames have passed
MEAN_MEMORY = 20.0  # updates
NOISE_MEMORY = 25.0
RECENT_MEMORY = 3.0
SURE_STALE = 138  # level of the odds above which a pixel is stale
LIGHT_ADOPTED = 1 / 3  # share of the frame's light that the mean takes on, every few updates
STALE_RATE = 0.6  # share of a ghost, or of a patch of new light, that one update absorbs
OUTLIER = 3.0  # times its noise; no pixel teaches more, so that a missed object teaches little
FLUTTER = 1.2  # times its activity, within which what only swings stays near the mean
STIR = 16.0  # levels; an object that changes less is at rest
TURNED_AGE = 6.0  # updates; turning blurs the mean, so after it new frames count for more

# Scouting
REGION = 0.05  # radius, as a share of the frame's side, within which motion is pooled
ALIKE = 0.12  # share by which two samples in much the same light differ in brightness
STILLER = 1.3  # samples that move this much more than a region's stillest one count as still
