"""Estimates from random assignments: forward sampling, importance sampling and blocked Gibbs sampling."""
