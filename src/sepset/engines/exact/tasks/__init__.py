"""The questions that exact inference answers, each as a program for the executor."""
