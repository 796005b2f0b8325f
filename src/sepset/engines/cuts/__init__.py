"""Most probable explanations by minimum cuts."""
