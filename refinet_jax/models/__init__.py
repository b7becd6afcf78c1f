"""Networks, one a file. They know nothing of files, data sets or training."""
