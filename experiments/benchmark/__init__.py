"""Times the models through the library, the command line and the training job."""
