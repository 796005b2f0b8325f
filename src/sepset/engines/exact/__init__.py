"""Exact inference. A question goes through these in turn:

    problem/      which tables to multiply, with the evidence sliced away and what is asked marked by indicators
    program/      in what order, with which reduction at each step, and within how much memory
    cpu/          the same steps as loops over vectors
    executor.py   running them, on logarithms if need be, for each slice or each block of rows

`tasks/` has a short function for each kind of question, and `plan_cache.py` what a model keeps between questions.
"""
