"""The papers' experiments, each as one resumable job."""
