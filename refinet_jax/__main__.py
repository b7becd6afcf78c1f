"""`python -m refinet_jax` is the `refinet` command."""

from refinet_jax.cli import main

if __name__ == "__main__":
    main()
