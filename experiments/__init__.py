"""Flag-driven jobs and their named configs."""
