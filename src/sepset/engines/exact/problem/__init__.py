"""From a model and a question to a sum of products, and making that smaller."""
