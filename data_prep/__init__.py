"""Data set builders. All of them write the record in `refinet_jax.records`."""
