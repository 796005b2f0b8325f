"""Independence, interventions, and causal effects from observed data."""
