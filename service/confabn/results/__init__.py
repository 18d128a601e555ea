"""The rows of a grading run, their file formats, and the result file that a run can resume."""
