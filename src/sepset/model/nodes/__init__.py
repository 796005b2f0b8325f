"""The kinds of node that a Bayesian network is made of, a file each. `base.py` says what a kind must provide."""
