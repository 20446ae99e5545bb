"""Sizes past which popcheck refuses at once, before it allocates. See docs/formats.md."""

FILE_BYTES = 2**33  # of one model or data file, unpacked
FRAME_VALUES = 2**26  # in one frame, between any two layers
LAYER_WEIGHTS = 2**26
TABLE_ADDRESS_BITS = 16
LAYER_TABLE_BITS = 2**28
ACTIVATION_BITS = 16  # of what a quantizer gives
THRESHOLD_BITS = 8  # of those that are inside an MVTU: 255 thresholds a channel
VALUE_BITS = 48  # of any value or sum, so that float64 holds it exactly
LAYER_LANES = 2**17  # PE x SIMD
LAYER_PES = 2**11
