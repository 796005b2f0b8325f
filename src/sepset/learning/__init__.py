"""Networks from tables: their parameters, their structure, and a classifier."""
