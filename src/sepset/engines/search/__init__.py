"""The best assignment that can be found in a given time, with a bound on the best there is."""
