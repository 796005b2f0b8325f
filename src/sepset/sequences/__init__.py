"""Taggers: hidden Markov models and linear-chain conditional random fields, as scikit-learn estimators."""
