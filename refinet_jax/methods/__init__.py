"""Each method's inputs, loss and decoding, used by training and inference alike."""
