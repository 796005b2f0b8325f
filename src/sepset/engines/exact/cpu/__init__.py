"""Running a program on the CPU. Only this folder knows of vector lanes, caches and addresses."""
