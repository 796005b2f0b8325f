"""Variables, factors, the model classes and evidence."""
