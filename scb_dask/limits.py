"""The largest sizes that a user can choose. Each is refused before any work starts. docs/limits.md lists them."""

MOST_SUBCLIPS = 500
# Of one clip, over all the cells of a grid. The SCB paper's grid has 121. A worker holds those of 32 clips at once.
MOST_GRID_SUBCLIPS = 1_000
MOST_CANDIDATES = 10_000
# An SVM keeps a weight for every row and pair of classes: with 200 classes, more than a worker's 2 GB.
MOST_CLASSES = 100
MOST_TARGETS = 20
# For one class of one clip.
MOST_VOTES = 10_000
# Of one column that results are given by.
MOST_GROUPS = 500
MOST_FOLDS = 10_000
MOST_REPEATS = 100
# Augmented copies of each clip, and the files in a folder of noise or of rooms.
MOST_COPIES = 20
MOST_SOUNDS = 5_000
MOST_WORKERS = 10_000
# FFmpeg's own limit on the channels of a track.
MOST_CHANNELS = 512
MOST_TRACKS = 100
# What a model file's contents may take beyond the file's own size. scb compresses nothing, so its own take less.
MOST_MODEL_GROWTH_BYTES = 64 * 2**20
MOST_MODEL_DOCUMENT_BYTES = 16 * 2**20
MOST_VALUES = 10_000  # In one list.
MOST_TOP = 1_000_000
MOST_CORES = 1_024  # Of one job or pod.
LONGEST_WAIT = 365 * 24 * 3600
# For --c and --gamma. Far outside this range a solver overflows, or does not end.
SMALLEST_FACTOR = 1e-6
LARGEST_FACTOR = 1_000_000
# That one model learns from. It keeps each one's embedding.
MOST_ANSWERS = 5_000
