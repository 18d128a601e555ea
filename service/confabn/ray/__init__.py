"""A Ray Data stage that grades photos on a cluster. It needs the extra `ray`.

write_grades(grade_dataset("s3://archive/photos"), "s3://archive/grades")
"""

from importlib.util import find_spec

if not find_spec("ray"):
    raise ImportError("confabn.ray needs Ray. Install confabn with its extra: confabn[ray].")

from confabn.ray.stage import grade_dataset, write_grades

__all__ = ["grade_dataset", "write_grades"]
